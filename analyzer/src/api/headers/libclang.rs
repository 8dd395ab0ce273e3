//! A safe view of the small part of libclang that reading headers needs.
//!
//! The library is loaded from the toolchain's own folder, once for the process, so that it is the compiler that will
//! build the drivers. Kinds stay plain integers, since a newer libclang has kinds that no binding lists.

use clang_sys::*;
use std::ffi::{CStr, CString, c_int, c_uint};
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::sync::OnceLock;

type MemberVisit = unsafe extern "C" fn(CXType, CXFieldVisitor, CXClientData) -> c_uint;

struct Libclang {
    functions: Functions,
    /// These two are newer than the bindings.
    visit_bases: MemberVisit,
    visit_methods: MemberVisit,
    _library: libloading::Library,
}

static LIBCLANG: OnceLock<Libclang> = OnceLock::new();

/// Loads the libclang in `folder`, unless one is loaded already.
pub fn load(folder: &Path) -> Result<(), String> {
    if LIBCLANG.get().is_some() {
        return Ok(());
    }
    let names = ["libclang-22.so.1", "libclang.so.22.1", "libclang.so.1", "libclang.so"];
    let path = names.iter().map(|name| folder.join(name)).find(|path| path.exists()).ok_or("it is not there")?;
    // SAFETY: libclang's initializers have no preconditions, and each symbol gets the type that its header declares.
    let loaded = unsafe {
        let library = libloading::Library::new(path).map_err(|error| error.to_string())?;
        macro_rules! symbol {
            ($name:ident) => {
                *library.get(stringify!($name).as_bytes()).map_err(|error| error.to_string())?
            };
        }
        let mut functions = Functions::default();
        macro_rules! resolve {
            ($($name:ident)*) => { $(functions.$name = Some(symbol!($name));)* };
        }
        resolve! {
            clang_createIndex clang_disposeIndex clang_parseTranslationUnit clang_disposeTranslationUnit
            clang_getCString clang_disposeString clang_getTranslationUnitCursor clang_getInclusions clang_getFileName
            clang_getNumDiagnostics clang_getDiagnostic clang_disposeDiagnostic clang_getDiagnosticSeverity
            clang_getDiagnosticOption clang_getDiagnosticSpelling clang_getDiagnosticLocation clang_getExpansionLocation clang_getFileLocation
            clang_visitChildren clang_getCursorSpelling clang_getCursorLocation clang_getCursorExtent
            clang_getRangeStart clang_getCursorType clang_getCursorSemanticParent clang_getCursorDefinition
            clang_getCursorReferenced clang_getCanonicalCursor clang_Cursor_isNull clang_Cursor_getMangling
            clang_getCursorUSR clang_getCursorAvailability clang_getCXXAccessSpecifier clang_Cursor_getStorageClass
            clang_Cursor_isFunctionInlined clang_Cursor_getNumArguments clang_Cursor_getArgument
            clang_Cursor_isAnonymous clang_Cursor_isAnonymousRecordDecl clang_Cursor_isInlineNamespace
            clang_Cursor_getOffsetOfField clang_getFieldDeclBitWidth clang_getEnumConstantDeclValue
            clang_getEnumConstantDeclUnsignedValue clang_getEnumDeclIntegerType clang_EnumDecl_isScoped
            clang_getTypedefDeclUnderlyingType clang_getSpecializedCursorTemplate clang_CXXRecord_isAbstract
            clang_CXXMethod_isStatic clang_CXXMethod_isConst clang_CXXMethod_isVirtual clang_CXXMethod_isPureVirtual
            clang_CXXMethod_isDeleted clang_CXXMethod_isDefaulted clang_CXXMethod_isMoveAssignmentOperator
            clang_CXXConstructor_isCopyConstructor clang_CXXConstructor_isMoveConstructor
            clang_CXXConstructor_isDefaultConstructor clang_Cursor_isMacroFunctionLike clang_Cursor_Evaluate
            clang_EvalResult_getKind clang_EvalResult_getAsLongLong clang_EvalResult_getAsStr clang_EvalResult_dispose
            clang_getCursorPrintingPolicy clang_PrintingPolicy_setProperty clang_PrintingPolicy_dispose
            clang_getCursorPrettyPrinted clang_getTypeSpelling clang_getCanonicalType clang_getUnqualifiedType
            clang_isConstQualifiedType clang_isVolatileQualifiedType clang_getPointeeType clang_getArrayElementType
            clang_getArraySize clang_getResultType clang_getNumArgTypes clang_getArgType clang_isFunctionTypeVariadic
            clang_getTypeDeclaration clang_Type_getSizeOf clang_Type_getNumTemplateArguments clang_Type_visitFields
            clang_Type_getTemplateArgumentAsType clang_Type_getCXXRefQualifier
        }
        let (visit_bases, visit_methods) = (symbol!(clang_visitCXXBaseClasses), symbol!(clang_visitCXXMethods));
        Libclang { functions, visit_bases, visit_methods, _library: library }
    };
    LIBCLANG.get_or_init(|| loaded);
    Ok(())
}

fn libclang() -> &'static Libclang {
    LIBCLANG.get().expect("libclang is loaded before any unit is parsed")
}

macro_rules! call {
    ($name:ident($($argument:expr),*)) => {{
        let function = libclang().functions.$name.expect(concat!(stringify!($name), " is in the list to resolve"));
        // SAFETY: every handle passed comes from a unit that the wrappers' lifetimes keep alive, and every pointer is
        // to a local that outlives the call.
        unsafe { function($($argument),*) }
    }};
}

fn copy(text: *const std::ffi::c_char) -> String {
    // SAFETY: libclang returns null or a terminated string, which lives until its owner is disposed of.
    if text.is_null() { String::new() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned() }
}

fn take(string: CXString) -> String {
    let text = copy(call!(clang_getCString(string)));
    call!(clang_disposeString(string));
    text
}

/// A position in a file. The main file has the path [`MAIN_FILE`].
#[derive(Clone, Debug, Default)]
pub struct Position {
    pub file: PathBuf,
    pub line: u32,
    pub offset: usize,
}

impl Position {
    /// Where `location` is or, inside a macro, where that macro was used.
    fn of(location: CXSourceLocation) -> Position {
        let (mut file, mut line, mut offset) = (null_mut(), 0, 0);
        call!(clang_getExpansionLocation(location, &mut file, &mut line, null_mut(), &mut offset));
        Position { file: take(call!(clang_getFileName(file))).into(), line, offset: offset as usize }
    }
}

pub const MAIN_FILE: &str = "fuzzwright-headers";

/// A parsed translation unit.
pub struct Unit {
    index: CXIndex,
    unit: CXTranslationUnit,
}

impl Unit {
    /// `None` if libclang refuses the arguments or crashes. Errors in the source still give a unit.
    pub fn parse(source: &str, arguments: &[String]) -> Option<Unit> {
        let (name, text) = (CString::new(MAIN_FILE).ok()?, CString::new(source).ok()?);
        let arguments: Vec<CString> = arguments.iter().map(|a| CString::new(a.as_str()).ok()).collect::<Option<_>>()?;
        let pointers: Vec<_> = arguments.iter().map(|argument| argument.as_ptr()).collect();
        let mut file = CXUnsavedFile { Filename: name.as_ptr(), Contents: text.as_ptr(), Length: source.len() as _ };
        let options = CXTranslationUnit_DetailedPreprocessingRecord | CXTranslationUnit_KeepGoing;
        // The first index registers LLVM's targets in a list with no lock. Two threads at once can link it into a loop.
        static REGISTER: std::sync::Once = std::sync::Once::new();
        REGISTER.call_once(|| {
            let first = call!(clang_createIndex(0, 0));
            call!(clang_disposeIndex(first));
        });
        let (index, count) = (call!(clang_createIndex(0, 0)), pointers.len() as c_int);
        let unit =
            call!(clang_parseTranslationUnit(index, name.as_ptr(), pointers.as_ptr(), count, &mut file, 1, options));
        Some(Unit { index, unit }).filter(|parsed| !parsed.unit.is_null())
    }

    pub fn root(&self) -> Cursor<'_> {
        Cursor(call!(clang_getTranslationUnitCursor(self.unit)), PhantomData)
    }

    /// The errors, and each `#warning` with that word before its message.
    pub fn errors(&self) -> Vec<(Position, String)> {
        let read = |index| {
            let diagnostic = call!(clang_getDiagnostic(self.unit, index));
            let is_warning = take(call!(clang_getDiagnosticOption(diagnostic, null_mut()))) == "-W#warnings";
            let error =
                (is_warning || call!(clang_getDiagnosticSeverity(diagnostic)) >= CXDiagnostic_Error).then(|| {
                    let place = Position::of(call!(clang_getDiagnosticLocation(diagnostic)));
                    let message = take(call!(clang_getDiagnosticSpelling(diagnostic)));
                    (place, if is_warning { format!("#warning {message}") } else { message })
                });
            call!(clang_disposeDiagnostic(diagnostic));
            error
        };
        (0..call!(clang_getNumDiagnostics(self.unit))).filter_map(read).collect()
    }

    /// Each file that was entered, with the line of the main file that led to it.
    pub fn inclusions(&self) -> Vec<(PathBuf, u32)> {
        extern "C" fn visit(file: CXFile, stack: *mut CXSourceLocation, depth: c_uint, data: CXClientData) {
            if depth > 0 {
                // SAFETY: `stack` holds `depth` locations, and `data` is the vector below.
                let (outermost, found) =
                    unsafe { (*stack.add(depth as usize - 1), &mut *data.cast::<Vec<(PathBuf, u32)>>()) };
                found.push((take(call!(clang_getFileName(file))).into(), Position::of(outermost).line));
            }
        }
        let mut found: Vec<(PathBuf, u32)> = Vec::new();
        call!(clang_getInclusions(self.unit, visit, (&raw mut found).cast()));
        found
    }
}

impl Drop for Unit {
    fn drop(&mut self) {
        call!(clang_disposeTranslationUnit(self.unit));
        call!(clang_disposeIndex(self.index));
    }
}

/// A declaration, expression or macro in a unit.
#[derive(Clone, Copy)]
pub struct Cursor<'u>(CXCursor, PhantomData<&'u Unit>);

/// A type in a unit, with its sugar.
#[derive(Clone, Copy)]
pub struct ClangType<'u>(CXType, PhantomData<&'u Unit>);

/// The value of a constant's initializer.
pub enum Evaluated {
    Integer(i64),
    Text(String),
}

/// Defines methods that pass `self` to one libclang function and convert its result.
macro_rules! queries {
    ($($method:ident -> $result:ty = $function:ident, $convert:expr;)*) => {
        $(pub fn $method(self) -> $result { $convert(call!($function(self.0))) })*
    };
}

fn truth(value: c_uint) -> bool {
    value != 0
}

fn cursor<'u>(raw: CXCursor) -> Option<Cursor<'u>> {
    let valid = call!(clang_Cursor_isNull(raw)) == 0 && raw.kind != CXCursor_NoDeclFound;
    valid.then_some(Cursor(raw, PhantomData))
}

fn wrap<'u>(raw: CXType) -> ClangType<'u> {
    ClangType(raw, PhantomData)
}

extern "C" fn push_member(member: CXCursor, data: CXClientData) -> CXVisitorResult {
    // SAFETY: every visit that is given this function is also given a vector of cursors.
    unsafe { &mut *data.cast::<Vec<Cursor>>() }.push(Cursor(member, PhantomData));
    CXVisit_Continue
}

impl<'u> Cursor<'u> {
    queries! {
        name -> String = clang_getCursorSpelling, take;
        symbol -> String = clang_Cursor_getMangling, take;
        identity -> String = clang_getCursorUSR, take;
        place -> Position = clang_getCursorLocation, Position::of;
        start -> Position = clang_getCursorExtent, |range| Position::of(call!(clang_getRangeStart(range)));
        ty -> ClangType<'u> = clang_getCursorType, wrap;
        aliased_type -> ClangType<'u> = clang_getTypedefDeclUnderlyingType, wrap;
        integer_type -> ClangType<'u> = clang_getEnumDeclIntegerType, wrap;
        parent -> Option<Cursor<'u>> = clang_getCursorSemanticParent, cursor;
        definition -> Option<Cursor<'u>> = clang_getCursorDefinition, cursor;
        referenced -> Option<Cursor<'u>> = clang_getCursorReferenced, cursor;
        first_declaration -> Option<Cursor<'u>> = clang_getCanonicalCursor, cursor;
        template -> Option<Cursor<'u>> = clang_getSpecializedCursorTemplate, cursor;
        is_deprecated -> bool = clang_getCursorAvailability, |is| is == CXAvailability_Deprecated;
        is_unavailable -> bool = clang_getCursorAvailability, |is| is == CXAvailability_NotAvailable;
        is_public -> bool = clang_getCXXAccessSpecifier, |is| is != CX_CXXPrivate && is != CX_CXXProtected;
        is_private -> bool = clang_getCXXAccessSpecifier, |is| is == CX_CXXPrivate;
        is_static -> bool = clang_Cursor_getStorageClass, |class| class == CX_SC_Static;
        is_inline -> bool = clang_Cursor_isFunctionInlined, truth;
        is_unnamed -> bool = clang_Cursor_isAnonymous, truth;
        is_anonymous_member -> bool = clang_Cursor_isAnonymousRecordDecl, truth;
        is_inline_namespace -> bool = clang_Cursor_isInlineNamespace, truth;
        is_scoped -> bool = clang_EnumDecl_isScoped, truth;
        is_abstract -> bool = clang_CXXRecord_isAbstract, truth;
        is_static_method -> bool = clang_CXXMethod_isStatic, truth;
        is_const_method -> bool = clang_CXXMethod_isConst, truth;
        is_virtual -> bool = clang_CXXMethod_isVirtual, truth;
        is_pure -> bool = clang_CXXMethod_isPureVirtual, truth;
        is_deleted -> bool = clang_CXXMethod_isDeleted, truth;
        is_defaulted -> bool = clang_CXXMethod_isDefaulted, truth;
        is_move_assignment -> bool = clang_CXXMethod_isMoveAssignmentOperator, truth;
        is_copy_constructor -> bool = clang_CXXConstructor_isCopyConstructor, truth;
        is_move_constructor -> bool = clang_CXXConstructor_isMoveConstructor, truth;
        is_default_constructor -> bool = clang_CXXConstructor_isDefaultConstructor, truth;
        is_function_like -> bool = clang_Cursor_isMacroFunctionLike, truth;
        bit_offset -> u64 = clang_Cursor_getOffsetOfField, |bits| u64::try_from(bits).unwrap_or(0);
        bit_width -> Option<u32> = clang_getFieldDeclBitWidth, |bits| u32::try_from(bits).ok();
        signed_value -> i64 = clang_getEnumConstantDeclValue, i64::from;
        unsigned_value -> u64 = clang_getEnumConstantDeclUnsignedValue, u64::from;
    }

    pub fn kind(self) -> CXCursorKind {
        self.0.kind
    }

    pub fn is_class(self) -> bool {
        [CXCursor_StructDecl, CXCursor_UnionDecl, CXCursor_ClassDecl].contains(&self.kind())
    }

    pub fn is_function(self) -> bool {
        [CXCursor_FunctionDecl, CXCursor_CXXMethod, CXCursor_Constructor, CXCursor_Destructor].contains(&self.kind())
    }

    pub fn is_expression(self) -> bool {
        (CXCursor_UnexposedExpr..CXCursor_UnexposedStmt).contains(&self.kind())
    }

    /// The offset at which the name is written, even as an argument of a macro.
    pub fn written_offset(self) -> usize {
        let (location, mut offset) = (call!(clang_getCursorLocation(self.0)), 0);
        call!(clang_getFileLocation(location, null_mut(), null_mut(), null_mut(), &mut offset));
        offset as usize
    }

    pub fn children(self) -> Vec<Cursor<'u>> {
        extern "C" fn visit(child: CXCursor, _: CXCursor, data: CXClientData) -> CXChildVisitResult {
            push_member(child, data);
            CXChildVisit_Continue
        }
        let mut found: Vec<Cursor> = Vec::new();
        call!(clang_visitChildren(self.0, visit, (&raw mut found).cast()));
        found
    }

    pub fn descendants(self) -> Vec<Cursor<'u>> {
        extern "C" fn visit(child: CXCursor, _: CXCursor, data: CXClientData) -> CXChildVisitResult {
            push_member(child, data);
            CXChildVisit_Recurse
        }
        let mut found: Vec<Cursor> = Vec::new();
        call!(clang_visitChildren(self.0, visit, (&raw mut found).cast()));
        found
    }

    pub fn parameters(self) -> Vec<Cursor<'u>> {
        let count = call!(clang_Cursor_getNumArguments(self.0)).max(0) as c_uint;
        (0..count).filter_map(|index| cursor(call!(clang_Cursor_getArgument(self.0, index)))).collect()
    }

    /// The declaration with its macros expanded and its attributes, but no body.
    pub fn printed(self) -> String {
        let policy = call!(clang_getCursorPrintingPolicy(self.0));
        call!(clang_PrintingPolicy_setProperty(policy, CXPrintingPolicy_TerseOutput, 1));
        let text = take(call!(clang_getCursorPrettyPrinted(self.0, policy)));
        call!(clang_PrintingPolicy_dispose(policy));
        text
    }

    #[allow(non_upper_case_globals)]
    pub fn value(self) -> Option<Evaluated> {
        let result = Some(call!(clang_Cursor_Evaluate(self.0))).filter(|result| !result.is_null())?;
        let value = match call!(clang_EvalResult_getKind(result)) {
            CXEval_Int => Some(Evaluated::Integer(call!(clang_EvalResult_getAsLongLong(result)))),
            CXEval_StrLiteral => Some(Evaluated::Text(copy(call!(clang_EvalResult_getAsStr(result))))),
            _ => None,
        };
        call!(clang_EvalResult_dispose(result));
        value
    }
}

impl<'u> ClangType<'u> {
    queries! {
        spelling -> String = clang_getTypeSpelling, take;
        canonical -> ClangType<'u> = clang_getCanonicalType, wrap;
        unqualified -> ClangType<'u> = clang_getUnqualifiedType, wrap;
        pointee -> ClangType<'u> = clang_getPointeeType, wrap;
        element -> ClangType<'u> = clang_getArrayElementType, wrap;
        result -> ClangType<'u> = clang_getResultType, wrap;
        declaration -> Option<Cursor<'u>> = clang_getTypeDeclaration, cursor;
        is_const -> bool = clang_isConstQualifiedType, truth;
        is_volatile -> bool = clang_isVolatileQualifiedType, truth;
        has_ellipsis -> bool = clang_isFunctionTypeVariadic, truth;
        needs_rvalue_this -> bool = clang_Type_getCXXRefQualifier, |is| is == CXRefQualifier_RValue;
        length -> Option<u64> = clang_getArraySize, |length| u64::try_from(length).ok();
        size -> Option<u64> = clang_Type_getSizeOf, |size| u64::try_from(size).ok();
    }

    pub fn kind(self) -> CXTypeKind {
        self.0.kind
    }

    pub fn parameters(self) -> Vec<ClangType<'u>> {
        let count = call!(clang_getNumArgTypes(self.0)).max(0) as c_uint;
        (0..count).map(|index| wrap(call!(clang_getArgType(self.0, index)))).collect()
    }

    /// An argument that is a value, not a type, is `None`.
    pub fn template_arguments(self) -> Vec<Option<ClangType<'u>>> {
        let count = call!(clang_Type_getNumTemplateArguments(self.0)).max(0) as c_uint;
        let argument = |index| wrap(call!(clang_Type_getTemplateArgumentAsType(self.0, index)));
        (0..count).map(|index| Some(argument(index)).filter(|ty| ty.kind() != CXType_Invalid)).collect()
    }

    /// Like [`ClangType::bases`] and [`ClangType::methods`], this also sees into instances of templates.
    pub fn fields(self) -> Vec<Cursor<'u>> {
        let mut found: Vec<Cursor> = Vec::new();
        call!(clang_Type_visitFields(self.0, push_member, (&raw mut found).cast()));
        found
    }

    pub fn bases(self) -> Vec<Cursor<'u>> {
        self.members(libclang().visit_bases)
    }

    /// Includes those that the compiler has declared implicitly so far.
    pub fn methods(self) -> Vec<Cursor<'u>> {
        self.members(libclang().visit_methods)
    }

    fn members(self, visit: MemberVisit) -> Vec<Cursor<'u>> {
        let mut found: Vec<Cursor> = Vec::new();
        // SAFETY: the type's unit is alive, and `push_member` is given the vector that it expects.
        unsafe { visit(self.0, push_member, (&raw mut found).cast()) };
        found
    }
}
