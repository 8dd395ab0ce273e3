//! The little of C's syntax that plans need: declarators and identifiers.

/// Declares `name` with a type spelled as in a cast.
pub fn declare(ty: &str, name: &str) -> String {
    let outside_template = ty.rfind('>').map_or(0, |at| at + 1);
    if let Some(open) = ty[outside_template..].find("(*") {
        let rest = &ty[outside_template + open..];
        if let Some(close) = rest.find(')') {
            let at = outside_template + open + close;
            return format!("{}{name}{}", &ty[..at], &ty[at..]);
        }
    }
    if ty.ends_with(['*', '&']) { format!("{ty}{name}") } else { format!("{ty} {name}") }
}

/// The type of a pointer to `ty`.
pub fn pointer_to(ty: &str) -> String {
    declare(ty, "*")
}

pub fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| word.starts_with(|c: char| !c.is_numeric()))
}

/// `text` with everything that cannot be in an identifier made into single underscores.
pub fn identifier(text: &str) -> String {
    let words: Vec<_> =
        text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|w| !w.is_empty()).collect();
    let name = words.join("_");
    if name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') { name } else { format!("v{name}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn declarators_go_where_c_wants_them() {
        assert_eq!(declare("const char *", "s"), "const char *s");
        assert_eq!(declare("void (*)(int (*)(void))", "f"), "void (*f)(int (*)(void))");
        assert_eq!(declare(&pointer_to("int (*)[4]"), "p"), "int (**p)[4]");
        assert_eq!(declare("std::vector<void (*)()>", "v"), "std::vector<void (*)()> v");
    }
}
