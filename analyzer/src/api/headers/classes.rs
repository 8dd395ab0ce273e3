//! What a caller may do with a C++ class: make one, copy it, destroy it.
//!
//! These follow the language's rules for implicit members, from the members and bases. Asking the compiler would take
//! a second parse, and it calls a vector of `unique_ptr` copyable.

#![allow(non_upper_case_globals)]

use super::libclang::{ClangType, Cursor};
use super::scope;
use clang_sys::*;

/// Stops at a class that holds a container of itself.
const MAX_DEPTH: u32 = 8;

/// The standard classes that cannot be copied.
const MOVE_ONLY: &str = "unique_ptr mutex recursive_mutex shared_mutex timed_mutex once_flag atomic atomic_flag thread \
    condition_variable future promise unique_lock basic_istream basic_ostream basic_iostream basic_ifstream \
    basic_ofstream basic_fstream basic_stringstream basic_istringstream basic_ostringstream";

fn members<'u>(class: ClangType<'u>, kind: CXCursorKind) -> impl Iterator<Item = Cursor<'u>> {
    class.methods().into_iter().filter(move |method| method.kind() == kind)
}

/// Whether the compiler declared it. It then has the place of its class.
pub fn is_implicit(method: Cursor) -> bool {
    method.is_defaulted() && method.parent().is_some_and(|class| class.place().offset == method.place().offset)
}

/// Whether the class declares a constructor, or inherits those of a base.
pub fn declares_constructor(class: ClangType) -> bool {
    let children = class.declaration().map(|class| class.template().unwrap_or(class).children()).unwrap_or_default();
    let is_template = |child: &Cursor| {
        child.kind() == CXCursor_FunctionTemplate
            && child.name().split('<').next() == child.parent().map(Cursor::name).as_deref()
    };
    members(class, CXCursor_Constructor).any(|constructor| !is_implicit(constructor))
        || children.iter().any(is_template)
}

pub fn has_initializer(declaration: Cursor) -> bool {
    // The length of an array and the width of a bit-field are children too.
    declaration.children().iter().any(|child| child.is_expression()) && declaration.printed().contains(['=', '{'])
}

pub fn is_aggregate(class: ClangType) -> bool {
    let constructs = members(class, CXCursor_Constructor).any(|constructor| !constructor.is_defaulted());
    !constructs
        && class.fields().into_iter().all(Cursor::is_public)
        && !class.methods().into_iter().any(Cursor::is_virtual)
        && class.bases().into_iter().all(|base| base.is_public() && is_aggregate(base.ty().canonical()))
        && is_default_constructible(class)
}

pub fn is_destructible(class: ClangType) -> bool {
    members(class, CXCursor_Destructor).all(|destructor| destructor.is_public() && !destructor.is_deleted())
}

/// Whether `new` may make one. A class can insist on living on the stack.
pub fn is_allocatable(class: ClangType) -> bool {
    let allocators: Vec<Cursor> =
        class.methods().into_iter().filter(|method| method.name() == "operator new").collect();
    allocators.is_empty() || allocators.iter().any(|new| is_callable(*new, false) && new.parameters().len() == 1)
}

pub fn is_copyable(class: ClangType) -> bool {
    !class.declaration().is_some_and(Cursor::is_abstract) && copies(class, false, 0)
}

pub fn is_default_constructible(class: ClangType) -> bool {
    constructs(class, false, 0)
}

/// The class that `ty` is, or is an array of.
fn class_of(ty: ClangType) -> Option<(ClangType, Cursor)> {
    let ty = ty.canonical();
    match ty.kind() {
        CXType_ConstantArray => class_of(ty.element()),
        CXType_Record => Some((ty, ty.declaration()?)),
        _ => None,
    }
}

fn is_callable(constructor: Cursor, as_base: bool) -> bool {
    !constructor.is_deleted() && (constructor.is_public() || as_base && !constructor.is_private())
}

fn copies(ty: ClangType, as_base: bool, depth: u32) -> bool {
    let Some((class, declaration)) = class_of(ty).filter(|_| depth < MAX_DEPTH) else { return true };
    if scope::is_standard(declaration) {
        let name = declaration.name();
        let shares = matches!(name.as_str(), "shared_ptr" | "weak_ptr" | "function");
        return !MOVE_ONLY.split(' ').any(|known| known == name)
            && (shares || class.template_arguments().into_iter().flatten().all(|held| copies(held, false, depth + 1)));
    }
    let methods = class.methods();
    match methods.iter().find(|method| method.is_copy_constructor()) {
        Some(&copy) if !is_callable(copy, as_base) => return false,
        Some(copy) if !copy.is_defaulted() => return true,
        None if methods.iter().any(|&m| (m.is_move_constructor() || m.is_move_assignment()) && !is_implicit(m)) => {
            return false;
        }
        _ => {}
    }
    class.bases().into_iter().all(|base| copies(base.ty(), true, depth + 1))
        && class.fields().into_iter().all(|field| copies(field.ty(), false, depth + 1))
}

fn constructs(ty: ClangType, as_base: bool, depth: u32) -> bool {
    if matches!(ty.canonical().kind(), CXType_LValueReference | CXType_RValueReference) {
        return false;
    }
    let Some((class, declaration)) = class_of(ty).filter(|_| depth < MAX_DEPTH) else { return true };
    if scope::is_standard(declaration) {
        return match declaration.name().as_str() {
            "pair" | "tuple" | "array" => {
                class.template_arguments().into_iter().flatten().all(|held| constructs(held, false, depth + 1))
            }
            name => {
                !name.ends_with("_error")
                    && !matches!(
                        name,
                        "reference_wrapper" | "invalid_argument" | "out_of_range" | "basic_istream" | "basic_ostream"
                    )
            }
        };
    }
    match members(class, CXCursor_Constructor).find(|constructor| constructor.is_default_constructor()) {
        Some(constructor) if !is_callable(constructor, as_base) => return false,
        Some(constructor) if !constructor.is_defaulted() => return true,
        None if declares_constructor(class) => return false,
        _ => {}
    }
    let initialized = |field: Cursor| {
        has_initializer(field) || !field.ty().canonical().is_const() && constructs(field.ty(), false, depth + 1)
    };
    class.bases().into_iter().all(|base| constructs(base.ty(), true, depth + 1))
        && class.fields().into_iter().all(initialized)
}
