//! Makes allocations fail. A program defines `malloc` in front of AddressSanitizer's, so it needs no linker flag.

use fuzzwright_analyzer::api::Language;

const HELPERS: &str = include_str!("injection.h");

/// The definitions. In a driver, only what the library does during a call can fail.
pub fn helpers(language: Language, in_driver: bool) -> String {
    let (mut text, mut skipping) = (String::new(), false);
    for line in HELPERS.lines() {
        match line {
            "#ifdef __cplusplus" => skipping = language != Language::Cxx,
            "#else" => skipping = !skipping,
            "#endif" => skipping = false,
            _ if skipping || line.starts_with("#define FW_NOTHROW") => {}
            _ => text += &format!("{line}\n"),
        }
    }
    text.replace(" FW_NOTHROW", if language == Language::Cxx { " noexcept" } else { "" })
        .replace("!FW_FALLIBLE || ", if in_driver { "!fw_input.fallible || " } else { "" })
}
