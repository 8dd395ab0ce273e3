//! A read-only view of any LLVM value.
//!
//! inkwell gives each kind of value its own type and panics on those that it does not model, such as metadata operands
//! and tokens. Code that walks whole modules needs one type that answers `None` instead.

use inkwell::llvm_sys::core::*;
use inkwell::llvm_sys::prelude::{LLVMTypeRef, LLVMValueRef};
use inkwell::llvm_sys::target::{LLVMABISizeOfType, LLVMGetModuleDataLayout, LLVMOffsetOfElement};
pub use inkwell::llvm_sys::{LLVMIntPredicate as Predicate, LLVMOpcode as Opcode};
use inkwell::llvm_sys::{LLVMTypeKind, LLVMValueKind as Kind};
use inkwell::module::Module;
use inkwell::values::AsValueRef;
use std::iter::successors;
use std::marker::PhantomData;

/// A value of a module that is borrowed for `'m`. It must not be used after the value is erased.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value<'m>(LLVMValueRef, PhantomData<&'m ()>);

/// The identity of a function type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Signature(LLVMTypeRef);

/// Calls LLVM's C interface.
macro_rules! ffi {
    ($call:expr) => {{
        // SAFETY: a `Value` is live and not null, and each use below first checks that it is of the class that the
        // function casts it to.
        unsafe { $call }
    }};
}

impl<'m> Value<'m> {
    fn new(raw: LLVMValueRef) -> Option<Self> {
        (!raw.is_null()).then_some(Self(raw, PhantomData))
    }

    /// Views one of inkwell's values, which belongs to `module`.
    pub fn of(_module: &'m Module<'_>, value: impl AsValueRef) -> Self {
        Self(value.as_value_ref(), PhantomData)
    }

    pub fn raw(self) -> LLVMValueRef {
        self.0
    }

    fn kind(self) -> Kind {
        ffi!(LLVMGetValueKind(self.0))
    }

    pub fn is_function(self) -> bool {
        self.kind() == Kind::LLVMFunctionValueKind
    }

    pub fn is_variable(self) -> bool {
        self.kind() == Kind::LLVMGlobalVariableValueKind
    }

    pub fn is_inline_asm(self) -> bool {
        self.kind() == Kind::LLVMInlineAsmValueKind
    }

    pub fn is_constant(self) -> bool {
        ffi!(LLVMIsConstant(self.0)) != 0
    }

    pub fn is_null(self) -> bool {
        ffi!(LLVMIsNull(self.0)) != 0
    }

    pub fn is_pointer(self) -> bool {
        ffi!(LLVMGetTypeKind(LLVMTypeOf(self.0))) == LLVMTypeKind::LLVMPointerTypeKind
    }

    /// Whether a function has a body here.
    pub fn is_defined(self) -> bool {
        self.is_function() && ffi!(LLVMIsDeclaration(self.0)) == 0
    }

    /// The width of an integer.
    pub fn bits(self) -> Option<u32> {
        let ty = ffi!(LLVMTypeOf(self.0));
        (ffi!(LLVMGetTypeKind(ty)) == LLVMTypeKind::LLVMIntegerTypeKind).then(|| ffi!(LLVMGetIntTypeWidth(ty)))
    }

    pub fn name(self) -> String {
        let mut length = 0;
        let start = ffi!(LLVMGetValueName2(self.0, &mut length));
        String::from_utf8_lossy(bytes_at(start.cast(), length)).into_owned()
    }

    /// The file and line of a function or instruction, from debug info.
    pub fn source(self) -> Option<(String, u32)> {
        if !self.is_function() && self.kind() != Kind::LLVMInstructionValueKind {
            return None;
        }
        let mut length = 0;
        let start = ffi!(LLVMGetDebugLocFilename(self.0, &mut length));
        let file = String::from_utf8_lossy(bytes_at(start.cast(), length as usize)).into_owned();
        let start = ffi!(LLVMGetDebugLocDirectory(self.0, &mut length));
        let directory = String::from_utf8_lossy(bytes_at(start.cast(), length as usize));
        let path = std::path::Path::new(&*directory).join(&file).to_string_lossy().into_owned();
        (!file.is_empty()).then(|| (path, ffi!(LLVMGetDebugLocLine(self.0))))
    }

    /// The operation of an instruction or constant expression.
    pub fn opcode(self) -> Option<Opcode> {
        match self.kind() {
            Kind::LLVMInstructionValueKind => Some(ffi!(LLVMGetInstructionOpcode(self.0))),
            Kind::LLVMConstantExprValueKind => Some(ffi!(LLVMGetConstOpcode(self.0))),
            _ => None,
        }
    }

    pub fn predicate(self) -> Option<Predicate> {
        (self.opcode() == Some(Opcode::LLVMICmp)).then(|| ffi!(LLVMGetICmpPredicate(self.0)))
    }

    fn operand_count(self) -> u32 {
        if ffi!(LLVMIsAUser(self.0)).is_null() { 0 } else { ffi!(LLVMGetNumOperands(self.0)) as u32 }
    }

    pub fn operand(self, index: u32) -> Option<Self> {
        (index < self.operand_count()).then(|| Self::new(ffi!(LLVMGetOperand(self.0, index)))).flatten()
    }

    /// A variable's only operand is its initializer, and an alias's is its target.
    pub fn operands(self) -> impl Iterator<Item = Self> {
        (0..self.operand_count()).filter_map(move |index| Self::new(ffi!(LLVMGetOperand(self.0, index))))
    }

    /// One for each use, so a user may come twice.
    pub fn users(self) -> impl Iterator<Item = Self> {
        // Numbers and other constants with no operands keep no list of uses.
        let tracked = !self.is_constant() || !ffi!(LLVMIsAGlobalValue(self.0)).is_null() || self.operand_count() > 0;
        let first = tracked.then(|| present(ffi!(LLVMGetFirstUse(self.0)))).flatten();
        successors(first, move |&link| present(ffi!(LLVMGetNextUse(link))))
            .filter_map(|link| Self::new(ffi!(LLVMGetUser(link))))
    }

    /// The instructions of a function, in layout order.
    pub fn instructions(self) -> impl Iterator<Item = Self> {
        let first = self.is_function().then(|| present(ffi!(LLVMGetFirstBasicBlock(self.0)))).flatten();
        successors(first, move |&block| present(ffi!(LLVMGetNextBasicBlock(block)))).flat_map(|block| {
            let first = Self::new(ffi!(LLVMGetFirstInstruction(block)));
            successors(first, |instruction| Self::new(ffi!(LLVMGetNextInstruction(instruction.0))))
        })
    }

    pub fn parameter(self, index: u32) -> Option<Self> {
        let exists = self.is_function() && index < ffi!(LLVMCountParams(self.0));
        exists.then(|| Self::new(ffi!(LLVMGetParam(self.0, index)))).flatten()
    }

    pub fn is_call(self) -> bool {
        matches!(self.opcode(), Some(Opcode::LLVMCall | Opcode::LLVMInvoke))
    }

    /// What a call calls, seen through aliases.
    pub fn callee(self) -> Option<Self> {
        self.is_call().then(|| Self::new(ffi!(LLVMGetCalledValue(self.0)))).flatten().map(Self::unaliased)
    }

    pub fn arguments(self) -> impl Iterator<Item = Self> {
        let count = if self.is_call() { ffi!(LLVMGetNumArgOperands(self.0)) } else { 0 };
        self.operands().take(count as usize)
    }

    /// The type of a function, or the type that a call expects of its callee.
    pub fn signature(self) -> Option<Signature> {
        if self.is_function() {
            return Some(Signature(ffi!(LLVMGlobalGetValueType(self.0))));
        }
        self.is_call().then(|| Signature(ffi!(LLVMGetCalledFunctionType(self.0))))
    }

    /// The function that an instruction is in.
    pub(crate) fn function(self) -> Option<Self> {
        let is_instruction = self.kind() == Kind::LLVMInstructionValueKind;
        is_instruction.then(|| Self::new(ffi!(LLVMGetBasicBlockParent(LLVMGetInstructionParent(self.0)))))?
    }

    pub fn unaliased(self) -> Self {
        let target = |value: &Self| (value.kind() == Kind::LLVMGlobalAliasValueKind).then(|| value.operand(0))?;
        successors(Some(self), target).last().unwrap_or(self)
    }

    /// The aliases that a module defines.
    pub fn aliases(module: &'m Module<'_>) -> impl Iterator<Item = Self> {
        let first = Self::new(ffi!(LLVMGetFirstGlobalAlias(module.as_mut_ptr())));
        successors(first, |alias| Self::new(ffi!(LLVMGetNextGlobalAlias(alias.0))))
    }

    /// An integer constant of up to 64 bits, sign-extended.
    pub fn integer(self) -> Option<i64> {
        let fits = self.kind() == Kind::LLVMConstantIntValueKind && self.bits().is_some_and(|bits| bits <= 64);
        fits.then(|| ffi!(LLVMConstIntGetSExtValue(self.0)))
    }

    /// The constants that a `switch` tells apart.
    pub fn cases(self) -> impl Iterator<Item = i64> {
        let ways = if self.opcode() == Some(Opcode::LLVMSwitch) { ffi!(LLVMGetNumSuccessors(self.0)) } else { 0 };
        (1..ways).filter_map(move |way| Self::new(ffi!(LLVMGetSwitchCaseValue(self.0, way)))?.integer())
    }

    /// The contents of a constant array of bytes.
    pub fn bytes(self) -> Option<&'m [u8]> {
        (self.kind() == Kind::LLVMConstantDataArrayValueKind && ffi!(LLVMIsConstantString(self.0)) != 0).then(|| {
            let mut length = 0;
            let start = ffi!(LLVMGetAsString(self.0, &mut length));
            bytes_at(start.cast(), length)
        })
    }

    /// The object that an address lies in, as far as address arithmetic shows.
    pub fn object(self) -> Self {
        let base = |value: &Self| match value.opcode()? {
            Opcode::LLVMGetElementPtr | Opcode::LLVMBitCast => value.operand(0),
            _ => None,
        };
        // Unreachable code may define an address in terms of itself.
        successors(Some(self), base).take(64).last().unwrap_or(self)
    }

    /// Splits an address into a base and a constant number of bytes from it.
    pub fn split_offset(self, module: &Module<'_>) -> (Self, i64) {
        let step = |&(address, offset): &(Self, i64)| {
            Some((address.operand(0)?, offset.wrapping_add(address.constant_step(module)?)))
        };
        successors(Some((self, 0)), step).take(64).last().unwrap_or((self, 0))
    }

    /// How far a `getelementptr` with constant indices moves its base.
    pub fn constant_step(self, module: &Module<'_>) -> Option<i64> {
        if self.opcode()? != Opcode::LLVMGetElementPtr {
            return None;
        }
        let layout = ffi!(LLVMGetModuleDataLayout(module.as_mut_ptr()));
        let mut ty = ffi!(LLVMGetGEPSourceElementType(self.0));
        let mut offset = 0i64;
        for (position, index) in self.operands().skip(1).enumerate() {
            let index = index.integer()?;
            if position > 0 && ffi!(LLVMGetTypeKind(ty)) == LLVMTypeKind::LLVMStructTypeKind {
                offset = offset.wrapping_add(ffi!(LLVMOffsetOfElement(layout, ty, index as u32)) as i64);
                ty = ffi!(LLVMStructGetTypeAtIndex(ty, index as u32));
                continue;
            }
            if position > 0 {
                ty = ffi!(LLVMGetElementType(ty));
            }
            offset = offset.wrapping_add(index.wrapping_mul(ffi!(LLVMABISizeOfType(layout, ty)) as i64));
        }
        Some(offset)
    }
}

fn present<T>(pointer: *mut T) -> Option<*mut T> {
    (!pointer.is_null()).then_some(pointer)
}

fn bytes_at<'m>(start: *const u8, length: usize) -> &'m [u8] {
    if start.is_null() {
        return &[];
    }
    // SAFETY: the callers pass a string that LLVM owns together with its length, and do not change the module.
    unsafe { std::slice::from_raw_parts(start, length) }
}
