//! Gives every parameter of one function a role, and says whether it may be NULL.

use super::group::Group;
use super::kinds::is_view;
use super::subject::*;
use super::{Inference, words};
use crate::api::{Form, Shape, Standard};
use crate::contract::{ALLOCATION, Callback, Clue, Fact, FunctionContract, ParamContract, Role, Size, Source, Term};
use crate::effects::{Operand, Use};

impl Inference<'_> {
    pub fn params(&self, index: usize) -> FunctionContract {
        let subject = &self.subjects[index];
        let mut group = Group::new(self, &subject.declaration.name, &subject.slots, &subject.summary, &subject.prose);
        group.attributes = self.attributes(subject);
        group.doc = &subject.declaration.doc;
        group.has_body = subject.has_body;
        group.variadic = subject.declaration.variadic;
        for at in 0..subject.slots.len() {
            group.roles[at] = self.handshake(subject, at).or_else(|| self.object(index, at));
        }
        if let Some(at) = self.format(subject) {
            let source = match () {
                () if subject.declaration.format == Some(at) => self.declared,
                () if subject.slots[at].now.has(Use::FORMAT) => Source::Code,
                () => Source::Name,
            };
            group.roles[at] = Some(Fact::new(Role::Format, source));
        }
        group.assign();
        let mut contract = FunctionContract::default();
        for (at, slot) in subject.slots.iter().enumerate() {
            let mut role = group.roles[at].clone().unwrap_or_else(|| self.single_value(subject, &group, at));
            group.apply_statements(at, &mut role);
            let nullable = nullable(subject, slot, &role.value);
            contract.params.insert(
                slot.name().to_owned(),
                ParamContract { role: Some(role), nullable, ..ParamContract::default() },
            );
        }
        contract.requires = Some(Fact::new(group.requires, Source::Code)).filter(|requires| !requires.value.is_empty());
        contract
    }

    fn format(&self, subject: &Subject) -> Option<usize> {
        let last = subject.slots.len().checked_sub(1).filter(|_| subject.declaration.variadic);
        let is_format = |&at: &usize| {
            let slot = &subject.slots[at];
            target(slot.ty()).is_some_and(is_text) && (slot.now.has(Use::FORMAT) || slot.is_named(words::FORMAT))
        };
        let declared = subject.declaration.format.filter(|&at| at < subject.slots.len());
        declared
            .or(last.filter(is_format))
            .or_else(|| subject.slots.iter().position(|slot| slot.now.has(Use::FORMAT) && last.is_some()))
    }

    /// An argument that proves which header the caller was compiled with.
    fn handshake(&self, subject: &Subject, at: usize) -> Option<Fact<Role>> {
        let slot = &subject.slots[at];
        let is_string = target(slot.ty()).is_some_and(|to| is_text(to) && to.is_const);
        if !is_string && !is_integer(slot.ty()) {
            return None;
        }
        let fixed = |expression: String, source| Some(Fact::new(Role::Fixed(expression), source));
        for (wrapper, args) in self.wrappers.get(subject.declaration.name.as_str()).into_iter().flatten() {
            let Some(arg) = args.get(at).filter(|_| args.len() == subject.slots.len()) else { continue };
            let varies = arg.iter().any(|token| wrapper.params.iter().flatten().any(|param| param == token));
            let proves = arg.iter().any(|token| token == "sizeof" || words::has(token, words::VERSION));
            if proves && !varies && !slot.now.has(Use::ALLOCATION_SIZE | Use::COUNT) {
                return fixed(arg.join(" "), Source::Header);
            }
        }
        if !is_string || !slot.is_named(words::VERSION) || !slot.now.has(Use::READ) {
            return None;
        }
        let versions =
            self.api.macros.iter().filter(|found| found.params.is_none() && words::has(&found.name, words::VERSION));
        let is_numeric = |text: &str| text.trim_start_matches('"').starts_with(|c: char| c.is_ascii_digit());
        let numeric = versions.filter(|found| matches!(&found.body[..], [text] if is_numeric(text)));
        let first = subject.summary.of(slot.path.at(0)).compared.iter().find(|digit| (48..58).contains(*digit));
        // A version that is copied is the document's own, not the library's.
        let compared = !subject.summary.pairs.iter().any(|pair| pair.pointer == slot.path)
            && !slot.now.has(Use::STRING)
            || first.is_some()
            || subject.summary.of(slot.path.at(crate::effects::ANY)).has(Use::RELATED);
        match numeric.min_by_key(|found| found.name.len()) {
            Some(found) if compared => fixed(found.name.clone(), Source::Name),
            _ => first.and_then(|digit| fixed(format!("\"{}\"", digit - 48), Source::Code)),
        }
    }

    fn object(&self, index: usize, at: usize) -> Option<Fact<Role>> {
        let subject = &self.subjects[index];
        let (slot, site) = (&subject.slots[at], (index, at));
        let is_this = at == 0 && matches!(subject.declaration.form, Form::Method { .. } | Form::Destructor { .. });
        if !is_this && record_name(slot.ty()).is_some_and(|class| is_view(self.api, class)) {
            let read = subject.summary.members(slot.path.root).any(|(_, uses)| uses.has(Use::EXPOSED));
            let written = target(slot.ty()).is_some_and(|to| !to.is_const) && !read;
            let role = match () {
                () if is_pointer(slot.ty()) && slot.ever.has(Use::INDEXED)
                    || matches!(slot.ty().shape, Shape::Array { .. }) =>
                {
                    return None;
                }
                () if written => Role::Out(None),
                () => Role::Buffer(Size::Unknown),
            };
            return Some(Fact::new(role, self.declared));
        }
        if matches!(slot.ty().shape, Shape::Standard(Standard::UniquePtr(_) | Standard::SharedPtr(_))) {
            return self.kinds.of_type(slot.ty()).map(|kind| Fact::new(Role::Object(kind), self.declared));
        }
        let inner = target(slot.ty())
            .filter(|to| is_pointer(to) || (is_integer(to) && self.kinds.handles.params.contains_key(&site)));
        if self.kinds.of_param(site, slot.ty()).is_none() && slot.now.has(Use::FREED) && self.frees_only(subject, slot)
        {
            return Some(Fact::new(Role::Object(ALLOCATION.to_owned()), Source::Code));
        }
        if let Some(inner) = inner {
            let kind = self.kinds.of_param(site, inner)?;
            if matches!(slot.ty().shape, Shape::Array { len: Some(2..), .. }) {
                return None;
            }
            let held = subject.summary.of(slot.path.at(0));
            let given = held.has(Use::EXPOSED) && held.has(Use::ACCESS | Use::FREED) && !held.has(Use::ALLOCATED);
            let role = if given { Role::Object(kind) } else { Role::Out(None) };
            return (!slot.now.has(Use::INDEXED) || given && held.has(Use::FREED))
                .then(|| Fact::new(role, Source::Code));
        }
        let kind =
            self.kinds.of_param(site, slot.ty()).or(record_name(slot.ty()).filter(|_| is_this).map(str::to_owned))?;
        Some(match self.kinds.initializers.get(&site) {
            Some(end) => {
                let destructor = end.map(|end| self.subjects[end].id().to_owned());
                Fact::new(Role::Initialized { kind, destructor }, Source::Code)
            }
            None => {
                // The type of a plain `void *` or `int` says nothing.
                let typed = record_name(slot.ty()).is_some() || slot.ty().spelling.contains(&kind);
                let seen = slot.now.has(Use::ACCESS | Use::FREED | Use::INDEX);
                Fact::new(
                    Role::Object(kind),
                    if typed {
                        self.declared
                    } else if seen {
                        Source::Code
                    } else {
                        Source::Name
                    },
                )
            }
        })
    }

    /// Whether the function does nothing with a pointer but give it back to the allocator, or resize it.
    fn frees_only(&self, subject: &Subject, slot: &Slot) -> bool {
        let kept =
            subject.summary.stores.iter().any(|store| store.value == slot.path && store.place.root != slot.path.root);
        let constant = target(slot.ty()).is_some_and(|to| to.is_const);
        let small = subject.slots.len() <= 2 && subject.returns_nothing();
        is_pointer(slot.ty()) && !kept && (small || (!constant && !slot.now.has(Use::READ)))
    }

    /// The role of what is left: structs, and pointers to one value.
    fn single_value(&self, subject: &Subject, group: &Group, at: usize) -> Fact<Role> {
        let slot = &subject.slots[at];
        let code = if subject.has_body { Source::Code } else { self.declared };
        let Some(to) = target(slot.ty()) else {
            return match slot.ty().shape {
                Shape::Record(_) => Fact::new(Role::Struct, self.declared),
                _ => Fact::new(Role::Object(slot.ty().spelling.clone()), Source::Guess),
            };
        };
        let exposed = subject.summary.members(slot.path.root).any(|(_, uses)| uses.has(Use::EXPOSED));
        let copied = slot.now.has(Use::READ) && !slot.now.has(Use::WRITE);
        let reads = to.is_const || exposed || copied || (!slot.now.has(Use::WRITE) && slot.ever.has(Use::READ));
        let kept = subject
            .summary
            .stores
            .iter()
            .any(|store| store.value == slot.path && store.exact && store.place.root != slot.path.root);
        let written_later = kept
            && !to.is_const
            && (slot.ever.has(Use::WRITE) || !matches!(to.shape, Shape::Record(_)))
            && is_pointer(slot.ty());
        match &to.shape {
            // The library keeps the address, so a variable that lasts for one call will not do.
            Shape::Record(_) | Shape::Int { .. } if written_later => {
                Fact::new(Role::Output(Size::Product(vec![Term::Constant(size_of(self.api, to) as i64)])), code)
            }
            Shape::Pointer(_) if written_later => {
                Fact::new(Role::Object(format!("lasting {}", slot.ty().spelling)), code)
            }
            Shape::Record(_) if reads => Fact::new(Role::Struct, code),
            Shape::Other | Shape::Void => Fact::new(Role::Object(slot.ty().spelling.clone()), Source::Guess),
            _ if reads && is_number(to) => group.number(at),
            _ => Fact::new(Role::Out(None), code),
        }
    }
}

fn nullable(subject: &Subject, slot: &Slot, role: &Role) -> Option<Fact<bool>> {
    if !is_pointer(slot.ty()) || slot.name() == "this" {
        return None;
    }
    // A block with a length may be NULL only if that is zero, and an error handler is how drivers survive.
    let can_be_absent = super::blocks::length_of(role).is_none() && *role != Role::Callback(Callback::Fail);
    let stated = super::documented::nullable(subject, slot).into_iter().filter(|clue| can_be_absent || !clue.claim);
    Fact::resolve(stated.chain(copes_with_null(subject, slot, role).then(|| Clue::new(true, Source::Code))))
}

fn copes_with_null(subject: &Subject, slot: &Slot, role: &Role) -> bool {
    let mut checks = subject.summary.assertions.iter().filter(|check| check.left == Operand::Value(slot.path, 0));
    let optional = match role {
        Role::Object(_) | Role::Out(_) | Role::Struct | Role::Callback(_) | Role::String | Role::Strings(_) => true,
        // A table that the function can do its work without. One whose absence is an error would only waste inputs.
        Role::Buffer(Size::Unknown | Size::Product(_)) => slot.now.has(Use::TESTED) && checks.clone().next().is_none(),
        _ => false,
    };
    if !optional || *role == Role::Callback(Callback::Fail) {
        return false;
    }
    let asserted = checks.any(|check| check.aborts);
    let stored = !slot.now.fields.is_empty();
    let tested = slot.now.has(Use::TESTED) || (stored && slot.ever.has(Use::TESTED));
    let trusted =
        slot.now.has(Use::UNCHECKED | Use::ESCAPES) || (slot.ever.has(Use::UNCHECKED) && !slot.now.has(Use::TESTED));
    let ignored = subject.has_body
        && slot.path.root != crate::effects::Root::Arg(u32::MAX)
        && slot.now == *crate::effects::Uses::NONE
        && matches!(role, Role::Object(_))
        && subject.summary.stores.iter().all(|store| store.value != slot.path)
        && subject.summary.returns.origins.iter().all(|origin| origin.path != slot.path);
    let only_freed = slot.now.has(Use::FREED) && !slot.now.has(Use::ACCESS);
    (tested || ignored || only_freed) && !trusted && !asserted
}
