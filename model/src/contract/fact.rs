//! Facts, and the one resolver that decides them from clues.
//!
//! Each reader of evidence only offers a [`Clue`], stamped with what it really looked at. The clue with the strongest
//! source wins. The fact keeps the sources that agree with it, which make it firm, and the clues that do not.

/// Where a clue comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// Nothing shows it. No `bug` verdict rests on a pointer whose role is a guess.
    Guess,
    /// A name, a position or another convention.
    Name,
    /// A type, as debug information declares it.
    DebugInfo,
    /// A type, an attribute or a macro, as a header declares it.
    Header,
    /// What the library's code does.
    Code,
    Experiment,
    User,
    /// A sentence of a header comment or a manual page.
    Documentation,
    /// A recorded call that succeeded.
    Usage,
}

impl Source {
    /// Of two clues that disagree, the one with the higher rank wins.
    fn rank(self) -> u8 {
        match self {
            Source::Guess => 0,
            Source::Name => 1,
            Source::Experiment => 2,
            Source::Code => 3,
            Source::Documentation => 4,
            Source::Usage => 5,
            Source::DebugInfo | Source::Header => 6,
            Source::User => 7,
        }
    }

    /// Whether something was seen, where a name or a guess only suggests.
    pub fn is_evidence(self) -> bool {
        self.rank() > Source::Name.rank()
    }

    /// The source of a claim that needs both of these to be right.
    pub fn weaker(self, other: Source) -> Source {
        if other.rank() < self.rank() { other } else { self }
    }
}

/// What one source claims.
#[derive(Clone, Debug, PartialEq)]
pub struct Clue<T> {
    pub claim: T,
    pub source: Source,
    /// What was seen, where the source alone does not say enough. For documentation, the sentence itself.
    pub evidence: Option<String>,
}

impl<T> Clue<T> {
    pub fn new(claim: T, source: Source) -> Self {
        Self { claim, source, evidence: None }
    }

    pub fn because(claim: T, source: Source, evidence: impl Into<String>) -> Self {
        Self { claim, source, evidence: Some(evidence.into()) }
    }
}

/// One thing known, and how it is known.
#[derive(Clone, Debug, PartialEq)]
pub struct Fact<T> {
    pub value: T,
    pub source: Source,
    /// What was seen, where the source alone does not say enough. For documentation, the sentence itself.
    pub evidence: Option<String>,
    /// The other sources that claim the same.
    pub agreed: Vec<Source>,
    /// The clues that lost.
    pub against: Vec<Clue<T>>,
}

/// How a fact is known, whatever it claims.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Grounds<'f> {
    pub source: Source,
    pub evidence: Option<&'f str>,
    agreed: &'f [Source],
}

impl Grounds<'_> {
    pub fn rests_on(&self, source: Source) -> bool {
        self.source == source || self.agreed.contains(&source)
    }
}

impl<T> From<Clue<T>> for Fact<T> {
    fn from(Clue { claim, source, evidence }: Clue<T>) -> Self {
        Self { value: claim, source, evidence, agreed: Vec::new(), against: Vec::new() }
    }
}

impl<T> Fact<T> {
    pub fn new(value: T, source: Source) -> Self {
        Clue::new(value, source).into()
    }

    pub fn because(value: T, source: Source, evidence: impl Into<String>) -> Self {
        Clue::because(value, source, evidence).into()
    }

    /// Whether a verdict may rest on it: someone stated it, or two kinds of evidence agree. Code alone is not enough,
    /// since the code may be what is wrong.
    pub fn is_firm(&self) -> bool {
        let seconded = self.agreed.iter().any(|other| other.is_evidence() && other.rank() != self.source.rank());
        self.source.rank() >= Source::Documentation.rank() || (self.source.is_evidence() && seconded)
    }

    /// Whether `source` made this claim, as the winner or in agreement.
    pub fn rests_on(&self, source: Source) -> bool {
        self.grounds().rests_on(source)
    }

    pub(super) fn grounds(&self) -> Grounds<'_> {
        Grounds { source: self.source, evidence: self.evidence.as_deref(), agreed: &self.agreed }
    }

    /// The same evidence, for a claim that follows from this one.
    pub fn map<U>(self, follows: impl Fn(T) -> U) -> Fact<U> {
        let against = self.against.into_iter();
        let against = against.map(|Clue { claim, source, evidence }| Clue { claim: follows(claim), source, evidence });
        let against = against.collect();
        Fact { value: follows(self.value), source: self.source, evidence: self.evidence, agreed: self.agreed, against }
    }
}

impl<T: PartialEq> Fact<T> {
    /// Decides among clues. Of equally strong ones, the first wins.
    pub fn resolve(clues: impl IntoIterator<Item = Clue<T>>) -> Option<Self> {
        let mut fact = None;
        clues.into_iter().for_each(|clue| Self::offer(&mut fact, clue));
        fact
    }

    /// Adds a clue about something that may not be known yet.
    pub fn offer(known: &mut Option<Self>, clue: Clue<T>) {
        match known {
            Some(fact) => fact.weigh(clue),
            None => *known = Some(clue.into()),
        }
    }

    /// Adds a clue, which wins only if its source is stronger than the present winner's.
    pub fn weigh(&mut self, clue: Clue<T>) {
        if clue.source.rank() <= self.source.rank() {
            return self.keep(clue);
        }
        let Fact { value, source, evidence, agreed, against } = std::mem::replace(self, clue.into());
        if value == self.value {
            self.agreed = agreed;
        }
        std::iter::once(Clue { claim: value, source, evidence }).chain(against).for_each(|clue| self.keep(clue));
    }

    /// Notes a clue that does not win. A name or a guess that loses says nothing.
    fn keep(&mut self, clue: Clue<T>) {
        if clue.claim != self.value {
            if clue.source.is_evidence() && !self.against.contains(&clue) {
                self.against.push(clue);
            }
        } else if clue.source != Source::Guess && !self.rests_on(clue.source) {
            self.agreed.push(clue.source);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Source::*;
    use super::*;

    fn resolve(clues: &[(i32, Source)]) -> Fact<i32> {
        Fact::resolve(clues.iter().map(|&(claim, source)| Clue::new(claim, source))).unwrap()
    }

    #[test]
    fn the_stronger_source_wins_in_any_order() {
        for pair in [User, Header, Usage, Documentation, Code, Experiment, Name, Guess].windows(2) {
            let (strong, weak) = ((1, pair[0]), (2, pair[1]));
            assert_eq!(resolve(&[strong, weak]), resolve(&[weak, strong]));
            assert_eq!(resolve(&[weak, strong]).value, 1, "{pair:?}");
        }
    }

    #[test]
    fn a_fact_keeps_the_evidence_against_it() {
        let fact = resolve(&[(1, Name), (2, Experiment), (3, Code), (2, Documentation)]);
        assert_eq!((fact.value, fact.agreed, fact.against), (2, vec![Experiment], vec![Clue::new(3, Code)]));
    }

    #[test]
    fn a_statement_or_agreeing_evidence_is_firm_and_a_name_never_helps() {
        let is_firm = |sources: &[Source]| resolve(&sources.iter().map(|&by| (1, by)).collect::<Vec<_>>()).is_firm();
        for firm in [&[User][..], &[Header], &[DebugInfo], &[Usage], &[Documentation], &[Experiment, Code]] {
            assert!(is_firm(firm), "{firm:?}");
        }
        for weak in [&[Code][..], &[Code, Code], &[Code, Name], &[Experiment, Guess], &[Name, Guess]] {
            assert!(!is_firm(weak), "{weak:?}");
        }
    }
}
