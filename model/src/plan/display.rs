//! A plan as a person reads it.

use super::*;
use crate::contract::FileAction;
use std::fmt::{self, Display, Formatter};

impl Display for DriverKind {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(match self {
            DriverKind::Entry => "entry",
            DriverKind::Sequence => "sequence",
        })
    }
}

impl Display for Plan {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        writeln!(f, "{} driver {}", self.kind, self.name)?;
        for (word, calls) in [("first", &self.init), ("last", &self.shutdown)] {
            for id in calls {
                writeln!(f, "{word} {}", self.call(*id).label)?;
            }
        }
        for chain in &self.chains {
            writeln!(f, "\nchain for {}", chain.entry)?;
            let names = |slots: &BTreeMap<String, SlotId>| join(slots.values().map(|slot| &chain.slots[slot.0].name));
            for step in &chain.steps {
                let when = match step.when {
                    When::Always => "always",
                    When::IfAsked => "if asked",
                    When::Instead => "instead",
                    When::EachChunk => "each chunk",
                };
                let arrow = if step.makes.is_empty() { "" } else { " -> " };
                let label = &self.call(step.call).label;
                writeln!(f, "  {when:10} {label}({}){arrow}{}", names(&step.uses), names(&step.makes))?;
            }
            for slot in chain.cleanup.iter().map(|slot| &chain.slots[slot.0]) {
                writeln!(f, "  {:10} {}: {}", "release", slot.name, slot.product)?;
            }
        }
        self.calls.iter().try_for_each(|call| write!(f, "\n{call}"))
    }
}

impl Display for Call {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        writeln!(f, "call {} (key {:#010x})", self.label, self.key())?;
        for arg in self.all_args() {
            writeln!(f, "  {}: {}{}", arg.name, arg.value, if arg.guessed { " (a guess)" } else { "" })?;
            if let Some(room) = &arg.room {
                writeln!(f, "    in a block of {room} bytes")?;
            }
            match arg.given_away.filter(|_| arg.object().is_some()) {
                Some(Handover::OnSuccess) => writeln!(f, "    only if the call succeeds")?,
                Some(Handover::Always) => writeln!(f, "    even if the call fails")?,
                None => {}
            }
        }
        if let Some(product) = &self.product {
            writeln!(f, "  returns {product}")?;
        }
        self.write_rules(f)
    }
}

impl Display for Value {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Value::Fixed(expression) => write!(f, "always {expression}"),
            Value::Number(number) => number.fmt(f),
            Value::Memory { content, extent, or_null } => {
                write!(f, "{content}, {extent}{}", if *or_null { ", or NULL" } else { "" })
            }
            Value::LengthOf { block, .. } => write!(f, "the length of {block}"),
            Value::EndOf(block) => write!(f, "the end of {block}"),
            Value::Inside(block) => write!(f, "a pointer into {block}"),
            Value::OffsetIn { block, .. } => write!(f, "an offset into {block}"),
            Value::Array { .. } => f.write_str("an array"),
            Value::Out(None) => f.write_str("written by the call"),
            Value::Out(Some(product)) | Value::Holder { product, .. } => write!(f, "receives {product}"),
            Value::Struct => f.write_str("a struct"),
            Value::Initialized(product) => write!(f, "becomes {product}"),
            Value::Object(object) => {
                write!(f, "a live {}{}", object.kind, if object.nullable { " or NULL" } else { "" })?;
                match &object.fate {
                    Fate::Used => Ok(()),
                    Fate::Disturbed => f.write_str(", parts of which may be freed"),
                    Fate::Spent => f.write_str(", moved from"),
                    Fate::Kept(holder) => write!(f, ", kept by {holder}"),
                    Fate::Moved(holder) => write!(f, ", moved into {}", holder.as_deref().unwrap_or("the library")),
                    Fate::Destroyed => f.write_str(", destroyed"),
                    Fate::Retained(_) => f.write_str(", retained"),
                }
            }
            Value::Callback(callback) => write!(f, "a callback that {}", callback.does.verb()),
            Value::UserData => f.write_str("user data"),
            Value::File { content, .. } => write!(f, "{content}, in a file"),
            Value::JumpBuffer => f.write_str("where errors jump to"),
            Value::Class { class, content, .. } => write!(f, "{content}, in a {class}"),
            Value::Commit { lender, content, .. } => write!(f, "the length of {content}, put where {lender} says"),
        }
    }
}

impl Action {
    /// What the callback does, in one word.
    pub fn verb(&self) -> &'static str {
        match self {
            Action::Read { .. } | Action::Chunk { .. } => "reads",
            Action::Write { .. } | Action::Store { .. } => "writes",
            Action::File { does: FileAction::Seek { .. } | FileAction::Skip { .. }, .. } => "seeks",
            Action::File { does: FileAction::Close, .. } => "closes",
            Action::File { .. } => "measures",
            Action::Allocate { .. } => "allocates",
            Action::Reallocate { .. } => "reallocates",
            Action::Free { .. } => "frees",
            Action::Jump => "jumps",
            Action::Answer(_) => "returns",
        }
    }
}

impl Display for Content {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(match self {
            Content::Blank => "room for output",
            Content::Argument => "input",
            Content::Document => "a document",
        })
    }
}

impl Display for Extent {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Extent::Exact { .. } => f.write_str("with no terminator"),
            Extent::Terminated { .. } => f.write_str("terminated"),
            Extent::Mode(modes) => write!(f, "starting as one of {}", join(modes)),
            Extent::Strings => f.write_str("as a list of strings"),
            Extent::Capacity { most, .. } => write!(f, "of up to {most} elements"),
            Extent::Product(terms) => {
                write!(f, "of {} bytes", terms.iter().map(Term::to_string).collect::<Vec<_>>().join(" * "))
            }
            Extent::Ample => f.write_str("in ample room"),
            Extent::Rows => f.write_str("in ample rows"),
        }
    }
}

impl Display for Number {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Number::Any { .. } | Number::Real { range: None, .. } => f.write_str("any number"),
            Number::Range { min, max, .. } | Number::Real { range: Some((min, max)), .. } => {
                write!(f, "{min} to {max}")
            }
            Number::Choice(choices) => write!(f, "one of {}", join(choices.iter().map(|choice| &choice.name))),
            Number::Flags { flags, .. } => write!(f, "any of {}", join(flags.iter().map(|flag| &flag.name))),
        }
    }
}

impl Display for Product {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let what = self.kind().unwrap_or("block");
        match &self.release {
            None => write!(f, "a borrowed {what}"),
            Some(Release::Free) => write!(f, "a {what} for free"),
            Some(Release::Delete) => write!(f, "a {what} for delete"),
            Some(Release::Call { name, .. }) => write!(f, "a {what} for {name}"),
        }
    }
}

impl Display for Term {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Term::Constant(value) => value.fmt(f),
            Term::Arg(arg) => arg.fmt(f),
            Term::Field { arg, field } => write!(f, "{arg}.{field}"),
            Term::Call { callee, args } => write!(f, "{}({})", callee.name(), join(args)),
            Term::Arithmetic(left, operator, right) => write!(f, "({left} {} {right})", operator.symbol()),
        }
    }
}

impl Callee {
    pub fn name(&self) -> &str {
        match self {
            Callee::Function(name)
            | Callee::Method(name)
            | Callee::Constructor(name)
            | Callee::Global(name)
            | Callee::Field(name) => name,
            Callee::Subclass(subclass) => &subclass.name,
        }
    }

    /// Whether it stands for an object that no function of the library makes.
    pub fn is_provider(&self) -> bool {
        matches!(self, Callee::Global(_) | Callee::Subclass(_))
    }
}

fn join<'a>(words: impl IntoIterator<Item = &'a String>) -> String {
    words.into_iter().map(String::as_str).collect::<Vec<_>>().join(", ")
}
