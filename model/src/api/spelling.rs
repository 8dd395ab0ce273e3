//! Builds types from their parts, and spells declarations of them.
//!
//! C wraps a type around the name that it declares. Every spelling has one place where the name would go, its *hole*,
//! and each derived type is made by putting something into the hole: `*`, `[4]` or a parameter list.

use super::{Param, Shape, Type};

impl Type {
    /// An unqualified type that is reached through no typedef.
    pub fn new(spelling: impl Into<String>, shape: Shape) -> Type {
        Type { spelling: spelling.into(), typedefs: Vec::new(), is_const: false, shape }
    }

    pub fn void() -> Type {
        Type::new("void", Shape::Void)
    }

    /// A declaration of `name` without its semicolon, such as `void (*name)(int)`.
    pub fn declare(&self, name: &str) -> String {
        let (before, after) = self.spelling.split_at(hole(&self.spelling));
        let tight = name.is_empty() || name.starts_with('[') || before.ends_with(['*', '&', '(', ' ']);
        format!("{before}{}{name}{after}", if tight { "" } else { " " })
    }

    /// What a pointer or reference leads to, or the element of an array.
    pub fn pointee(&self) -> Option<&Type> {
        match &self.shape {
            Shape::Pointer(to) | Shape::Reference { to, .. } | Shape::Array { of: to, .. } => Some(to),
            _ => None,
        }
    }

    /// The same type without its outermost `const`, so that a variable of it can be assigned.
    pub fn unqualified(&self) -> Type {
        if let Shape::Array { of, len } = &self.shape {
            return if of.is_const { of.unqualified().array(*len) } else { self.clone() };
        }
        if !self.is_const {
            return self.clone();
        }
        let (before, after) = self.spelling.split_at(hole(&self.spelling));
        let spelling = match (before.trim_end().strip_suffix("*const"), self.spelling.strip_prefix("const ")) {
            (Some(before), _) => format!("{before}*{after}"),
            (None, Some(rest)) if !before.ends_with('*') => rest.to_owned(),
            _ => self.without_typedefs(),
        };
        Type { spelling, is_const: false, ..self.clone() }
    }

    /// A pointer to this type.
    pub fn pointer(&self) -> Type {
        Type::new(self.derive("*"), Shape::Pointer(Box::new(self.clone())))
    }

    /// An array of this type.
    pub fn array(&self, len: Option<u64>) -> Type {
        let spelling = self.declare(&format!("[{}]", len.map(|len| len.to_string()).unwrap_or_default()));
        Type { is_const: self.is_const, ..Type::new(spelling, Shape::Array { of: Box::new(self.clone()), len }) }
    }

    pub fn reference(self, rvalue: bool) -> Type {
        Type::new(self.derive(if rvalue { "&&" } else { "&" }), Shape::Reference { to: Box::new(self), rvalue })
    }

    /// A function that returns this type.
    pub fn function(self, params: Vec<Param>, variadic: bool) -> Type {
        let list = parameter_list(params.iter().map(|param| param.ty.spelling.clone()), variadic);
        Type::new(self.declare(&list), Shape::Function { returns: Box::new(self), params, variadic })
    }

    /// This type under the typedef `name`, which a caller writes as `spelling`.
    pub fn aliased(mut self, name: &str, spelling: &str) -> Type {
        self.typedefs.insert(0, name.to_owned());
        self.spelling = spelling.to_owned();
        self
    }

    pub fn constant(mut self) -> Type {
        if let Shape::Array { of, .. } = &mut self.shape {
            **of = of.as_ref().clone().constant();
        }
        if self.is_const { self } else { Type { is_const: true, ..self.qualified("const") } }
    }

    pub fn qualified(mut self, qualifier: &str) -> Type {
        let before = &self.spelling[..hole(&self.spelling)];
        self.spelling = if ["*", "*const", "*volatile"].iter().any(|end| before.ends_with(end)) {
            self.declare(qualifier)
        } else {
            format!("{qualifier} {}", self.spelling)
        };
        self
    }

    fn derive(&self, operator: &str) -> String {
        let binds_tighter = self.spelling[hole(&self.spelling)..].starts_with(['[', '(']);
        if binds_tighter { self.declare(&format!("({operator})")) } else { self.declare(operator) }
    }

    /// A spelling that sheds a `const` hidden in a typedef.
    fn without_typedefs(&self) -> String {
        match &self.shape {
            Shape::Void => "void".into(),
            Shape::Int { bits: 8, signed: true, .. } => "char".into(),
            Shape::Int { bits, signed, .. } => {
                let base = match bits {
                    8 => "char",
                    16 => "short",
                    32 => "int",
                    64 => "long",
                    _ => "__int128",
                };
                format!("{}{base}", if *signed { "" } else { "unsigned " })
            }
            Shape::Float { bits: 32 } => "float".into(),
            Shape::Float { bits: 64 } => "double".into(),
            Shape::Enum(name) | Shape::Record(name) => name.clone(),
            Shape::Pointer(to) => to.derive("*"),
            _ => format!("__typeof_unqual__({})", self.spelling),
        }
    }
}

impl Param {
    pub fn new(name: impl Into<String>, ty: Type) -> Param {
        let (name, doc) = (name.into(), String::new());
        Param { name, ty, has_default: false, nonnull: false, ir_index: None, offset: 0, bit_width: None, doc }
    }
}

/// Names the unnamed after their position, and makes every name unique.
pub fn name_uniquely(params: &mut [Param]) {
    for index in 0..params.len() {
        if params[index].name.is_empty() {
            params[index].name = format!("arg{}", index + 1);
        }
        while params[..index].iter().any(|earlier| earlier.name == params[index].name) {
            params[index].name.push('_');
        }
    }
}

/// `(a, b, ...)`, or `(void)`.
pub fn parameter_list(params: impl Iterator<Item = String>, variadic: bool) -> String {
    let mut params: Vec<String> = params.collect();
    params.extend(variadic.then(|| "...".to_owned()));
    if params.is_empty() { "(void)".to_owned() } else { format!("({})", params.join(", ")) }
}

/// The offset in `spelling` at which a declared name belongs.
fn hole(spelling: &str) -> usize {
    let bytes = spelling.as_bytes();
    // The depth within template arguments or the operand of a word such as `__typeof__`.
    let mut depth = 0u32;
    for (at, &byte) in bytes.iter().enumerate() {
        let after_word = at > 0 && (bytes[at - 1].is_ascii_alphanumeric() || bytes[at - 1] == b'_');
        match byte {
            b'<' => depth += 1,
            b'(' if depth > 0 || after_word => depth += 1,
            b'>' if at > 0 && bytes[at - 1] == b'-' => {}
            b'>' | b')' if depth > 0 => depth -= 1,
            b'(' if opens_declarator(&spelling[at + 1..]) => {}
            b'(' | b')' | b'[' if depth == 0 => return at,
            _ => {}
        }
    }
    spelling.len()
}

/// Whether `text` starts with `*`, `&` or `Class::*`, and so is not a parameter list.
fn opens_declarator(text: &str) -> bool {
    let rest = text.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_' || c == ':');
    let class = &text[..text.len() - rest.len()];
    rest.starts_with(['*', '&']) && (class.is_empty() || class.ends_with("::"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn int() -> Type {
        Type::new("int", Shape::Int { bits: 32, signed: true, character: false })
    }

    #[test]
    fn names_go_inside_declarators() {
        let callback = Type::void().function(vec![Param::new("", int().pointer())], false).pointer();
        assert_eq!(int().constant().pointer().declare("x"), "const int *x");
        assert_eq!(int().pointer().constant().pointer().declare("x"), "int *const *x");
        assert_eq!(callback.declare("x"), "void (*x)(int *)");
        assert_eq!(callback.array(Some(2)).declare("x"), "void (*x[2])(int *)");
        assert_eq!(callback.clone().constant().declare("x"), "void (*const x)(int *)");
        assert_eq!(callback.function(vec![], false).declare("x"), "void (*x(void))(int *)");
        assert_eq!(int().array(Some(3)).array(Some(2)).declare("x"), "int x[2][3]");
        assert_eq!(int().array(Some(3)).reference(false).declare("x"), "int (&x)[3]");
        for opaque in ["std::function<void (int)>", "__typeof__(((struct a *)0)->b[0])", "_Atomic(int)"] {
            assert_eq!(Type::new(opaque, Shape::Other).pointer().declare("x"), format!("{opaque} *x"));
        }
        assert_eq!(Type::new("int (A::*)(int)", Shape::Other).declare("x"), "int (A::*x)(int)");
    }

    #[test]
    fn only_the_outermost_const_is_shed() {
        assert_eq!(int().constant().unqualified().spelling, "int");
        assert_eq!(int().constant().pointer().unqualified().spelling, "const int *");
        assert_eq!(int().constant().pointer().constant().unqualified().spelling, "const int *");
        assert_eq!(int().constant().array(Some(2)).unqualified().spelling, "int[2]");
        assert_eq!(int().constant().aliased("fixed", "fixed").unqualified().spelling, "int");
    }
}
