//! A declaration joined to the summary of its code.

use super::words;
use crate::api::{Api, Declaration, Form, Param, Shape, Type};
use crate::effects::{ANY, Body, Effects, Operand, Path, Root, Summary, Use, Uses};
use crate::library::Library;
use std::borrow::Cow;
use std::collections::BTreeMap;

/// Stands for a parameter that the IR does not show.
const NOWHERE: Path = Path::arg(u32::MAX);

/// One public function.
pub struct Subject<'a> {
    pub declaration: &'a Declaration,
    pub has_body: bool,
    pub summary: Cow<'a, Summary>,
    pub slots: Vec<Slot<'a>>,
    /// The object that it returns or constructs.
    pub result: Root,
    /// Its variadic arguments.
    pub rest: Path,
    /// Flattened.
    pub doc: String,
    pub prose: words::Prose,
    /// The source file that defines it.
    pub file: &'a str,
}

/// A parameter or a public field, with what the code does to it.
pub struct Slot<'a> {
    pub param: &'a Param,
    pub path: Path,
    /// During the call.
    pub now: Uses,
    /// During the call, or at any time after it was stored.
    pub ever: Uses,
}

impl<'a> Slot<'a> {
    pub fn new(param: &'a Param, path: Path, summary: &Summary, effects: &Effects) -> Self {
        let now = summary.of(path).clone();
        let mut later = effects.later(&now);
        later.flags = later.flags.without(Use::PLACE | Use::CERTAIN | Use::ALWAYS_STRING | Use::CLEARED);
        let mut ever = now.clone();
        ever.merge(&later);
        Self { param, path, now, ever }
    }

    pub fn name(&self) -> &'a str {
        &self.param.name
    }

    pub fn ty(&self) -> &'a Type {
        &self.param.ty
    }

    pub fn is_named(&self, list: &str) -> bool {
        words::has(self.name(), list)
    }

    /// Whether the elements that it points to are compared with zero.
    pub fn is_scanned(&self, summary: &Summary) -> bool {
        summary.of(self.path.at(ANY)).has(Use::TESTED)
    }
}

impl<'a> Subject<'a> {
    pub fn all(library: &'a Library, effects: &'a Effects) -> Vec<Self> {
        let located = library.functions.iter().filter_map(|function| Some((function, function.location.as_ref()?)));
        let files: BTreeMap<_, _> =
            located.map(|(function, at)| (function.symbol.as_str(), at.file.as_str())).collect();
        let subject = |declaration: &'a Declaration| {
            let file = files.get(declaration.symbol.as_str()).copied().unwrap_or_default();
            Self::new(declaration, bodies(declaration, library, effects), file, effects)
        };
        library.api.functions.iter().map(subject).collect()
    }

    fn new(declaration: &'a Declaration, bodies: Vec<Body<'a>>, file: &'a str, effects: &Effects) -> Self {
        let summary = match bodies[..] {
            [only] => Cow::Borrowed(only.summary),
            _ => Cow::Owned(Summary::merged(bodies.iter().map(|body| (body.summary, None)))),
        };
        let constructs = matches!(declaration.form, Form::Constructor { .. });
        let hidden = u32::from(constructs || bodies.first().is_some_and(|body| body.returns_in_memory));
        let count = bodies.first().map_or(0, |body| body.params);
        let one_to_one = count == hidden + declaration.params.len() as u32;
        let slot = |(param, position): (&'a Param, u32)| {
            let index = param.ir_index.or(one_to_one.then_some(hidden + position));
            Slot::new(param, index.map_or(NOWHERE, Path::arg), &summary, effects)
        };
        let slots: Vec<_> = declaration.params.iter().zip(0..).map(slot).collect();
        let mut summary = summary;
        for pointer in slots.iter().filter(|slot| target(slot.ty()).is_some()) {
            for number in slots.iter().filter(|slot| is_integer(slot.ty())) {
                for pair in effects.later_pairs(&pointer.now, &number.now) {
                    summary.to_mut().pairs.push(crate::effects::Pair {
                        pointer: pointer.path,
                        number: number.path,
                        ..*pair
                    });
                }
            }
        }
        Self {
            declaration,
            has_body: !bodies.is_empty(),
            slots,
            summary,
            result: if hidden == 1 { Root::Arg(0) } else { Root::Result },
            rest: Path::arg(count),
            doc: words::flatten(&declaration.doc),
            prose: words::Prose::new(&declaration.doc, &declaration.params),
            file,
        }
    }

    pub fn id(&self) -> &'a str {
        &self.declaration.id
    }

    pub fn is_named(&self, list: &str) -> bool {
        words::has(self.declaration.name.rsplit("::").next().unwrap_or_default(), list)
    }

    pub fn returns_nothing(&self) -> bool {
        self.declaration.returns.shape == Shape::Void
    }

    /// The position of the parameter that a path starts from.
    pub fn position(&self, root: Root) -> Option<usize> {
        self.slots.iter().position(|slot| slot.path.root == root)
    }

    /// Whether something that is reached from the parameter may be freed.
    pub fn frees_parts(&self, slot: &Slot) -> bool {
        self.summary.parts(slot.path.root).any(|(_, uses)| uses.has(Use::FREED))
    }

    /// Whether the object that a parameter leads to is freed. Code that frees some node of a tree may seem to free the
    /// root too, so that is believed of a first argument only if the function looks like a destructor or a consumer.
    pub fn gives_up(&self, position: usize, object: Path) -> bool {
        let uses = self.summary.of(object);
        let likely = position > 0
            || self.slots.len() == 1
            || is_pointer(&self.declaration.returns)
            || self.is_named(words::DESTROY);
        let other_pointers = self.slots.iter().skip(1).any(|slot| target(slot.ty()).is_some());
        uses.has(Use::ALONE_FREED) || (uses.has(Use::FREED) && (likely || !other_pointers))
    }

    /// The value that it returns, if it only reads that from its one argument.
    pub fn getter_of(&self) -> Option<Path> {
        let pure = !self.summary.traits.has(crate::effects::Trait::CHANGES) && self.slots.len() == 1;
        let returned =
            self.summary.returns.origins.only().filter(|only| pure && only.is_exact() && only.path.depth > 0)?;
        (is_integer(&self.declaration.returns) && returned.path.is_arg()).then(|| returned.path.under(Path::arg(0)))
    }
}

/// The code that a call may run. A virtual method runs that of any class with a method of its name and parameters.
fn bodies<'a>(declaration: &Declaration, library: &Library, effects: &'a Effects) -> Vec<Body<'a>> {
    let own = effects.body(&declaration.symbol);
    let Form::Method { class, is_virtual: true } = &declaration.form else { return own.into_iter().collect() };
    let marker = format!("{}{}E", declaration.name.len(), declaration.name);
    // Classes among the parameters are abbreviated differently in each symbol, so the comparison stops at the first.
    let plain_params = |symbol: &str| {
        symbol.split_once(&marker).and_then(|(_, params)| params.split(['S', 'N']).next()).map(str::to_owned)
    };
    let unrelated = |symbol: &str| {
        let mut declared = library.api.functions.iter().filter(|other| other.symbol == symbol);
        declared.any(|other| match &other.form {
            Form::Method { class: other, .. } => !ancestors(&library.api, other).contains(class),
            _ => false,
        })
    };
    let overriders = library.functions.iter().filter(|function| {
        let same = plain_params(&function.symbol).is_some_and(|own| Some(own) == plain_params(&declaration.symbol));
        same && !function.foreign && !unrelated(&function.symbol)
    });
    let all: Vec<_> = own.into_iter().chain(overriders.filter_map(|function| effects.body(&function.symbol))).collect();
    all.iter().copied().filter(|body| body.params == all[0].params).collect()
}

/// Every public base of a class, direct or not.
pub fn ancestors(api: &Api, class: &str) -> Vec<String> {
    let mut found = api.records.get(class).map(|record| record.bases.clone()).unwrap_or_default();
    let mut next = 0;
    while let Some(base) = found.get(next) {
        let bases = api.records.get(base).into_iter().flat_map(|record| &record.bases);
        let new: Vec<_> = bases.filter(|base| !found.contains(base)).cloned().collect();
        found.extend(new);
        next += 1;
    }
    found
}

impl Summary {
    /// Everything that any of `parts` does. Where a root is given, only what concerns it is taken, as argument 0.
    pub(super) fn merged<'a>(parts: impl Iterator<Item = (&'a Summary, Option<Root>)>) -> Summary {
        let (mut all, mut uses) = (Summary::default(), BTreeMap::<Path, Uses>::new());
        for (summary, only) in parts {
            let rename = |path: Path| match only {
                Some(root) => (path.root == root).then(|| path.under(Path::arg(0))),
                None => Some(path),
            };
            for (path, found) in &summary.uses {
                rename(*path).into_iter().for_each(|path| uses.entry(path).or_default().merge(found));
            }
            all.pairs.extend(summary.pairs.iter().filter_map(|pair| {
                Some(crate::effects::Pair { pointer: rename(pair.pointer)?, number: rename(pair.number)?, ..*pair })
            }));
            all.related.extend(summary.related.iter().filter_map(|&(a, b)| rename(a).zip(rename(b))));
            let operand = |operand| match operand {
                Operand::Value(path, offset) => Some(Operand::Value(rename(path)?, offset)),
                constant => Some(constant),
            };
            all.assertions.extend(summary.assertions.iter().filter_map(|assertion| {
                Some(crate::effects::Assertion {
                    left: operand(assertion.left)?,
                    right: operand(assertion.right)?,
                    ..*assertion
                })
            }));
            if only.is_none() {
                all.stores.extend(&summary.stores);
                all.traits |= summary.traits.without(crate::effects::Trait::NEVER_RETURNS);
                all.returns.origins.add_all(summary.returns.origins.iter());
                all.returns.constants.extend(&summary.returns.constants);
                all.returns.varies |= summary.returns.varies;
            }
        }
        all.pairs.sort_unstable();
        all.pairs.dedup();
        all.uses = uses.into_iter().collect();
        all
    }
}

/// What a pointer, a reference or an array parameter leads to.
pub fn target(ty: &Type) -> Option<&Type> {
    match &ty.shape {
        Shape::Pointer(to) | Shape::Reference { to, .. } | Shape::Array { of: to, .. } => Some(to),
        _ => None,
    }
}

/// The record that a type is, or leads to in one step.
pub fn record_name(ty: &Type) -> Option<&str> {
    match &target(ty).unwrap_or(ty).shape {
        Shape::Record(name) => Some(name),
        _ => None,
    }
}

/// The function that a type is, or points to.
pub fn function_type(ty: &Type) -> Option<(&Type, &[Param])> {
    match &target(ty).unwrap_or(ty).shape {
        Shape::Function { returns, params, .. } => Some((returns, params)),
        _ => None,
    }
}

pub fn is_integer(ty: &Type) -> bool {
    matches!(ty.shape, Shape::Int { bits: 16.., .. })
}

pub fn is_pointer(ty: &Type) -> bool {
    matches!(ty.shape, Shape::Pointer(_))
}

pub fn is_number(ty: &Type) -> bool {
    matches!(ty.shape, Shape::Int { .. } | Shape::Bool | Shape::Float { .. } | Shape::Enum(_))
}

pub fn is_void_pointer(ty: &Type) -> bool {
    target(ty).is_some_and(|to| to.shape == Shape::Void)
}

pub fn is_byte(ty: &Type) -> bool {
    matches!(ty.shape, Shape::Void | Shape::Int { bits: 8, .. })
}

/// Plain or wide `char`, or a typedef that calls itself a character.
pub fn is_text(ty: &Type) -> bool {
    match ty.shape {
        Shape::Int { character: true, bits: 16.., .. } => true,
        Shape::Int { .. } if ty.typedefs.iter().any(|name| name == "wchar_t") => true,
        Shape::Int { bits: 8, .. } => match ty.typedefs.first() {
            Some(name) => words::has(name, words::CHARACTER),
            None => !ty.spelling.contains("signed"),
        },
        _ => false,
    }
}

/// A type that is made for sizes.
pub fn is_size(ty: &Type) -> bool {
    is_integer(ty) && ty.typedefs.iter().any(|name| words::has(name, "*size"))
}

pub fn size_of(api: &Api, ty: &Type) -> u64 {
    match &ty.shape {
        Shape::Int { bits, .. } | Shape::Float { bits } => u64::from(*bits).div_ceil(8),
        Shape::Enum(_) => 4,
        Shape::Pointer(_) | Shape::Reference { .. } => 8,
        Shape::Array { of, len } => size_of(api, of).saturating_mul(len.unwrap_or(1)),
        Shape::Record(name) => api.records.get(name).and_then(|record| record.size).unwrap_or(1).max(1),
        _ => 1,
    }
}
