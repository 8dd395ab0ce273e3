//! Declarations and types as plain data.

mod prelude;
pub mod spelling;

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Everything that a caller of the library can name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Api {
    /// The language that callers must be written in.
    pub language: Language,
    /// The dialect in which the declarations compile, as `-std=` takes it. Empty for the language's usual one.
    pub dialect: String,
    pub origin: TypeOrigin,
    /// The `#include` operands, with their quotes or brackets, in an order that compiles. Includes any system header
    /// that the library's headers need first.
    pub includes: Vec<String>,
    /// Those of `includes` that are C headers, which a C++ caller must wrap in `extern "C"`.
    pub c_includes: Vec<String>,
    /// The headers that were left out, each with the error that it gave.
    pub left_out: BTreeMap<String, String>,
    /// The folders in which `includes` are found, beyond those that the user gave.
    pub include_dirs: Vec<String>,
    /// Without headers: source text that declares each type and function, in an order that compiles.
    pub snippets: Vec<Snippet>,
    /// In header order. Only those that will link: defined in the bitcode, inline, or pure virtual.
    pub functions: Vec<Declaration>,
    /// The functions that a public header declares and the bitcode lacks, in header order, each named like a
    /// [`Declaration::id`].
    #[serde(default)]
    pub undefined: Vec<String>,
    /// Public global variables that the bitcode defines.
    pub variables: Vec<Param>,
    /// By the name in [`Shape::Record`].
    pub records: BTreeMap<String, Record>,
    /// By the name in [`Shape::Enum`].
    pub enums: BTreeMap<String, Vec<Constant>>,
    /// Runs of related integer `#define`s, and anonymous enums.
    pub families: Vec<Family>,
    /// Function-like macros, and object-like ones that expand to a string.
    pub macros: Vec<Macro>,
    /// By [`Declaration::id`].
    #[serde(default)]
    pub attributes: BTreeMap<String, Vec<Attribute>>,
    /// By the name of a typedef for a function or a pointer to one, the comment that goes with it.
    #[serde(default)]
    pub callback_docs: BTreeMap<String, String>,
}

/// What GCC's attributes say of a function. Parameters are counted from 0.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Attribute {
    /// `size` counts the elements that `pointer` leads to.
    Access { pointer: usize, size: Option<usize>, reads: bool },
    /// The result is new memory, which the deallocator frees.
    Malloc { deallocator: Option<String> },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Language {
    #[default]
    C,
    Cxx,
}

/// Where the types came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum TypeOrigin {
    Headers,
    DebugInfo,
    #[default]
    Nowhere,
}

/// One declaration, in source text, for a driver that has no header to include.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Snippet {
    /// The identifiers that it declares.
    pub declares: Vec<String>,
    /// The identifiers, declared by other snippets, that its text uses.
    pub needs: Vec<String>,
    pub text: String,
}

/// A callable function, method, constructor or destructor.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Declaration {
    /// Unique and stable across builds: the name, qualified in C++, with `(parameter types)` if it is overloaded.
    pub id: String,
    /// What a caller writes: qualified for a free or static function, bare for a method, the class for a constructor.
    /// Where a macro renames the function, the macro.
    pub name: String,
    /// The linker symbol. The bitcode may lack it if the function is inline or pure virtual.
    pub symbol: String,
    pub form: Form,
    /// For a method or destructor, the first is `this`. A constructor has no `this`, and returns its class.
    pub params: Vec<Param>,
    pub returns: Type,
    pub variadic: bool,
    /// The index of the parameter with a `format(printf)` attribute.
    pub format: Option<usize>,
    pub deprecated: bool,
    /// The comment that goes with the declaration, in any style, without its markers, and then its manual page.
    pub doc: String,
    /// The header or source file that declares it.
    pub file: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Form {
    /// Also a static method.
    Function,
    Method {
        class: String,
        is_virtual: bool,
    },
    Constructor {
        class: String,
    },
    Destructor {
        class: String,
    },
}

/// A parameter, a public field or a variable.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Param {
    /// Unique in its list and never empty: from the header, else the definition, else `argN` counted from 1.
    pub name: String,
    /// As declared, so a parameter may be a [`Shape::Array`].
    pub ty: Type,
    pub has_default: bool,
    pub nonnull: bool,
    /// The first IR argument that carries this parameter, where that is known.
    pub ir_index: Option<u32>,
    /// A field's offset in bytes.
    pub offset: u64,
    /// A bit-field's width.
    pub bit_width: Option<u32>,
    pub doc: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Type {
    /// As a cast would spell it at file scope: `const char *`, `ns::Span`, `void (*)(int)`.
    pub spelling: String,
    /// The typedef names that lead to `shape`, outermost first.
    pub typedefs: Vec<String>,
    pub is_const: bool,
    pub shape: Shape,
}

/// A type with its typedefs resolved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Shape {
    Void,
    Bool,
    /// `character` holds for `char` in its three forms, `wchar_t`, `char16_t` and `char32_t`.
    Int {
        bits: u32,
        signed: bool,
        character: bool,
    },
    Float {
        bits: u32,
    },
    Enum(String),
    Pointer(Box<Type>),
    Reference {
        to: Box<Type>,
        rvalue: bool,
    },
    Array {
        of: Box<Type>,
        len: Option<u64>,
    },
    /// Named as C would: `struct tag`, the typedef of an untagged one, or a `__typeof__` if it has no name at all.
    /// In C++, the qualified name.
    Record(String),
    Function {
        returns: Box<Type>,
        params: Vec<Param>,
        variadic: bool,
    },
    Standard(Standard),
    /// Nothing that a driver can build.
    Other,
}

/// The types of the standard libraries that drivers know how to build.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Standard {
    File,
    JmpBuf,
    VaList,
    String,
    StringView,
    Vector(Box<Type>),
    UniquePtr(Box<Type>),
    SharedPtr(Box<Type>),
    InputStream,
    OutputStream,
    /// Any other class that can be default-constructed, such as a `std::map`.
    Container,
}

/// A struct, union or class.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Record {
    /// `None` if it is opaque to callers.
    pub size: Option<u64>,
    pub is_union: bool,
    /// The public fields. Those of an anonymous member are listed in its place, so offsets may overlap.
    pub fields: Vec<Param>,
    /// Public base classes.
    pub bases: Vec<String>,
    pub is_abstract: bool,
    /// A C struct, or a C++ class with no private data, virtual method or constructor of its own.
    pub is_aggregate: bool,
    pub copyable: bool,
    /// Whether a caller may destroy one.
    pub destructible: bool,
    /// Declared by the system's headers, not the library's.
    pub system: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Constant {
    /// As a caller writes it.
    pub name: String,
    pub value: i64,
}

impl Constant {
    /// Whether its name says that the caller answers for something that the library would otherwise check.
    pub fn waives_a_check(&self) -> bool {
        let name = self.name.to_uppercase();
        let plain =
            ["UNSAFE", "UNCHECKED", "NOCHECK", "TRUSTED"].iter().any(|word| name.replace('_', "").contains(word));
        plain || (name.contains("_NO_") && name.ends_with("CHECK"))
    }

    /// Whether it is a bare number, which the code tests for but no header was seen to name.
    pub fn is_nameless(&self) -> bool {
        !self.name.starts_with(|letter: char| letter.is_alphabetic() || letter == '_')
    }
}

impl Api {
    /// Whether a record holds a pointer to data, itself or in a record that it embeds.
    pub fn holds_pointers(&self, record: &Record) -> bool {
        fn holds(api: &Api, ty: &Type, depth: u32) -> bool {
            match &ty.shape {
                Shape::Pointer(to) | Shape::Reference { to, .. } => !matches!(to.shape, Shape::Function { .. }),
                Shape::Standard(standard) => *standard != Standard::JmpBuf,
                Shape::Array { of, .. } => holds(api, of, depth),
                Shape::Record(name) if depth < 4 => api
                    .records
                    .get(name)
                    .is_some_and(|record| record.fields.iter().any(|field| holds(api, &field.ty, depth + 1))),
                _ => false,
            }
        }
        record.fields.iter().any(|field| holds(self, &field.ty, 0))
    }

    /// The `#define`s with this value.
    pub fn constants_equal_to(&self, value: i64) -> impl Iterator<Item = &Constant> {
        self.families.iter().flat_map(|family| &family.constants).filter(move |constant| constant.value == value)
    }
}

/// Constants that are declared together and share a prefix.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Family {
    pub prefix: String,
    pub constants: Vec<Constant>,
    /// The comment above the run.
    pub doc: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Macro {
    pub name: String,
    /// `None` for an object-like macro.
    pub params: Option<Vec<String>>,
    /// The tokens of its body.
    pub body: Vec<String>,
}

impl Standard {
    /// The type that a typedef of the C library stands for, whatever it is made of.
    pub fn for_typedef(name: &str) -> Option<Self> {
        match name {
            "FILE" => Some(Self::File),
            "jmp_buf" | "sigjmp_buf" => Some(Self::JmpBuf),
            "va_list" | "__gnuc_va_list" | "__builtin_va_list" => Some(Self::VaList),
            _ => None,
        }
    }
}

/// The name under which it was released.
#[doc(hidden)]
pub use self::TypeOrigin as Origin;
