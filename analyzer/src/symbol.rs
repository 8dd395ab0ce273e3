//! What a linker symbol says about its function.

use cpp_demangle::{DemangleOptions, Symbol};

/// What comes before the name of a definition that `allocator` has set aside.
pub(crate) const SET_ASIDE: &str = "fuzzwright_own_";

/// The name as source code has it, with parameter types for C++. Anything that is not a C++ symbol is returned as it is.
pub fn demangle(symbol: &str) -> String {
    // A leading \x01 tells LLVM not to decorate the name, and is no part of it.
    let symbol = symbol.trim_start_matches('\x01');
    let demangled = || Symbol::new(symbol).ok()?.demangle(&DemangleOptions::new().no_return_type()).ok();
    let Some(name) = symbol.starts_with("_Z").then(demangled).flatten() else { return symbol.to_owned() };
    name.replace("std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >", "std::string")
        .replace("std::basic_string_view<char, std::char_traits<char> >", "std::string_view")
}

/// Whether the symbol belongs to the C++ standard library, was made up by the compiler, or has been set aside.
pub(crate) fn is_foreign(symbol: &str) -> bool {
    const GENERATED: [&str; 11] = [
        SET_ASIDE,
        "__cxx_global",
        "_GLOBAL__",
        "__clang_",
        "__tls_init",
        "__dtor_",
        "asan.",
        "sancov.",
        "__llvm_",
        "__covrec",
        "__cfi_",
    ];
    // `std::`, its standard abbreviations, and the namespaces that implement it.
    const STANDARD: [&str; 10] =
        ["St", "Sa", "Sb", "Ss", "Si", "So", "Sd", "9__gnu_cxx", "10__cxxabiv1", "11__gnu_debug"];
    // Thunks and thread-local wrappers, then the global operators new and delete.
    const SPECIAL: [&str; 5] = ["T", "nw", "na", "dl", "da"];

    let Some(name) = symbol.strip_prefix("_Z") else {
        return GENERATED.iter().any(|prefix| symbol.starts_with(prefix));
    };
    // Z opens a local entity, N a nested name, and the rest qualify a method or mark internal linkage.
    let scope = name.trim_start_matches(['Z', 'N', 'K', 'V', 'R', 'O', 'L']);
    SPECIAL.iter().any(|prefix| name.starts_with(prefix)) || STANDARD.iter().any(|prefix| scope.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn demangles_only_cxx_symbols() {
        assert_eq!(demangle("_ZN2ns4Span3addEi"), "ns::Span::add(int)");
        assert_eq!(demangle("_Z1fRKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"), "f(std::string const&)");
        assert_eq!(demangle("f"), "f");
        assert_eq!(demangle("_Zbroken"), "_Zbroken");
    }

    #[test]
    fn the_standard_library_is_foreign_but_its_users_are_not() {
        for symbol in ["_ZNKSt6vectorIiSaIiEE4sizeEv", "_ZSt3minIiERKT_S2_S2_", "_GLOBAL__sub_I_a.cc", "_ZThn8_N1A1fEv"]
        {
            assert!(is_foreign(symbol), "{symbol}");
        }
        for symbol in ["_Z3sumRKSt6vectorIiSaIiEE", "_ZN5Store3getEv", "Start"] {
            assert!(!is_foreign(symbol), "{symbol}");
        }
    }
}
