//! The parts of LLVM's C API that instrumentation needs, behind safe handles.
//!
//! inkwell's typed values panic on kinds they do not model (tokens, metadata, labels), and a pass over every
//! instruction of any library meets them all. So this file holds the module's `unsafe`, on one argument: a handle is
//! made only from a live module whose lifetime it carries, nothing here deletes what a handle can point to, and each
//! method that is valid for only some kinds of value checks the kind first.

use std::ffi::c_char;
use std::marker::PhantomData;

use inkwell::llvm_sys::comdat::LLVMSetComdat;
use inkwell::llvm_sys::core::*;
use inkwell::llvm_sys::debuginfo::LLVMInstructionGetDebugLoc;
use inkwell::llvm_sys::prelude::*;
use inkwell::llvm_sys::{LLVMLinkage, LLVMOpcode, LLVMTailCallKind, LLVMTypeKind, LLVMValueKind};
use inkwell::values::{AsValueRef, BasicValueEnum, FunctionValue, InstructionValue, IntValue, PointerValue};
use inkwell::{basic_block::BasicBlock, builder::Builder};

/// Calls the C API.
macro_rules! llvm {
    ($call:expr) => {
        // SAFETY: the handles are live and of the right kind, as the module's documentation argues.
        unsafe { $call }
    };
}

/// Any value: an instruction, a constant, an argument or a global.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Value<'c>(LLVMValueRef, PhantomData<&'c ()>);

/// A function type. Equal types have equal handles.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Signature(LLVMTypeRef);

impl Signature {
    /// For a variadic function, how many parameters it has.
    pub fn variadic_from(self) -> Option<usize> {
        (llvm!(LLVMIsFunctionVarArg(self.0)) != 0).then(|| llvm!(LLVMCountParamTypes(self.0)) as usize)
    }
}

impl<'c> Value<'c> {
    pub fn of(value: impl AsValueRef + 'c) -> Self {
        Value(value.as_value_ref(), PhantomData)
    }

    fn wrap(raw: LLVMValueRef) -> Option<Self> {
        (!raw.is_null()).then_some(Value(raw, PhantomData))
    }

    pub fn kind(self) -> LLVMValueKind {
        llvm!(LLVMGetValueKind(self.0))
    }

    fn is_instruction(self) -> bool {
        self.kind() == LLVMValueKind::LLVMInstructionValueKind
    }

    pub fn opcode(self) -> Option<LLVMOpcode> {
        self.is_instruction().then(|| llvm!(LLVMGetInstructionOpcode(self.0)))
    }

    pub fn is(self, opcode: LLVMOpcode) -> bool {
        self.opcode() == Some(opcode)
    }

    pub fn name(self) -> String {
        let mut length = 0;
        let start = llvm!(LLVMGetValueName2(self.0, &mut length));
        text(start, length)
    }

    /// The operands of an instruction, a constant or a global.
    pub fn operands(self) -> impl Iterator<Item = Value<'c>> {
        let count = if llvm!(LLVMIsAUser(self.0)).is_null() { 0 } else { llvm!(LLVMGetNumOperands(self.0)) };
        (0..count as u32).filter_map(move |index| Value::wrap(llvm!(LLVMGetOperand(self.0, index))))
    }

    pub fn users(self) -> impl Iterator<Item = Value<'c>> {
        let present = |edge: LLVMUseRef| (!edge.is_null()).then_some(edge);
        std::iter::successors(present(llvm!(LLVMGetFirstUse(self.0))), move |&edge| {
            present(llvm!(LLVMGetNextUse(edge)))
        })
        .filter_map(|edge| Value::wrap(llvm!(LLVMGetUser(edge))))
    }

    /// The value, if its type is an integer.
    pub fn as_integer(self) -> Option<IntValue<'c>> {
        (llvm!(LLVMGetTypeKind(LLVMTypeOf(self.0))) == LLVMTypeKind::LLVMIntegerTypeKind)
            .then(|| llvm!(IntValue::new(self.0)))
    }

    /// The contents of a constant array of bytes.
    pub fn bytes(self) -> Option<Vec<u8>> {
        let is_text =
            self.kind() == LLVMValueKind::LLVMConstantDataArrayValueKind && llvm!(LLVMIsConstantString(self.0)) != 0;
        let mut length = 0;
        let start = is_text.then(|| llvm!(LLVMGetAsString(self.0, &mut length)))?;
        Some(llvm!(std::slice::from_raw_parts(start.cast(), length)).to_vec())
    }

    fn linkage(self) -> Option<LLVMLinkage> {
        (!llvm!(LLVMIsAGlobalValue(self.0)).is_null()).then(|| llvm!(LLVMGetLinkage(self.0)))
    }

    pub fn is_local(self) -> bool {
        matches!(self.linkage(), Some(LLVMLinkage::LLVMInternalLinkage | LLVMLinkage::LLVMPrivateLinkage))
    }

    /// Whether this is a body that a header gave for what another library defines.
    pub fn is_copy(self) -> bool {
        self.linkage() == Some(LLVMLinkage::LLVMAvailableExternallyLinkage)
    }

    /// For the address of a label, its function.
    pub fn labelled_function(self) -> Option<Value<'c>> {
        let is_label = self.kind() == LLVMValueKind::LLVMBlockAddressValueKind;
        is_label.then(|| Value::wrap(llvm!(LLVMGetBlockAddressFunction(self.0)))).flatten()
    }

    pub fn is_integer_constant(self) -> bool {
        self.kind() == LLVMValueKind::LLVMConstantIntValueKind
    }

    /// Whether this is a constant global that holds text.
    pub fn is_string(self) -> bool {
        self.kind() == LLVMValueKind::LLVMGlobalVariableValueKind
            && llvm!(LLVMIsGlobalConstant(self.0)) != 0
            && self.operands().next().is_some_and(|initializer| {
                initializer.kind() == LLVMValueKind::LLVMConstantDataArrayValueKind
                    && llvm!(LLVMIsConstantString(initializer.0)) != 0
            })
    }

    /// What a call or an invoke calls, seen through aliases, and as what type.
    pub fn callee(self) -> Option<(Value<'c>, Signature)> {
        if !self.is(LLVMOpcode::LLVMCall) && !self.is(LLVMOpcode::LLVMInvoke) {
            return None;
        }
        let mut callee = Value::wrap(llvm!(LLVMGetCalledValue(self.0)))?;
        while callee.kind() == LLVMValueKind::LLVMGlobalAliasValueKind {
            callee = callee.operands().next()?;
        }
        Some((callee, Signature(llvm!(LLVMGetCalledFunctionType(self.0)))))
    }

    /// Whether this is a call that nothing may separate from the return after it.
    pub fn is_must_tail_call(self) -> bool {
        self.is(LLVMOpcode::LLVMCall)
            && llvm!(LLVMGetTailCallKind(self.0)) == LLVMTailCallKind::LLVMTailCallKindMustTail
    }

    /// The case values of a switch on at most 64 bits.
    pub fn cases(self) -> Vec<u64> {
        let successors = if self.is(LLVMOpcode::LLVMSwitch) { llvm!(LLVMGetNumSuccessors(self.0)) } else { 0 };
        (1..successors).map(|case| llvm!(LLVMConstIntGetZExtValue(LLVMGetSwitchCaseValue(self.0, case)))).collect()
    }

    /// The line of an instruction, if it has one.
    pub fn line(self) -> Option<u32> {
        self.is_instruction().then(|| llvm!(LLVMGetDebugLocLine(self.0))).filter(|&line| line != 0)
    }

    /// The directory and the name of the file of an instruction that has a line.
    pub fn file(self) -> Option<(String, String)> {
        self.line().map(|_| self.debug_file())
    }

    /// The same for a function that has debug information.
    pub fn function_file(self) -> Option<(String, String)> {
        let is_function = self.kind() == LLVMValueKind::LLVMFunctionValueKind;
        is_function.then(|| self.debug_file()).filter(|(_, name)| !name.is_empty())
    }

    fn debug_file(self) -> (String, String) {
        let mut length = 0;
        let directory = text(llvm!(LLVMGetDebugLocDirectory(self.0, &mut length)), length as usize);
        (directory, text(llvm!(LLVMGetDebugLocFilename(self.0, &mut length)), length as usize))
    }

    /// The value, if it is a number, a pointer or a struct.
    pub fn as_basic(self) -> Option<BasicValueEnum<'c>> {
        use LLVMTypeKind::*;
        let kinds =
            [LLVMIntegerTypeKind, LLVMFloatTypeKind, LLVMDoubleTypeKind, LLVMPointerTypeKind, LLVMStructTypeKind];
        kinds.contains(&llvm!(LLVMGetTypeKind(LLVMTypeOf(self.0)))).then(|| llvm!(BasicValueEnum::new(self.0)))
    }

    pub fn is_void(self) -> bool {
        llvm!(LLVMGetTypeKind(LLVMTypeOf(self.0))) == LLVMTypeKind::LLVMVoidTypeKind
    }

    /// The arguments of a call or an invoke.
    pub fn arguments(self) -> impl Iterator<Item = Value<'c>> {
        self.operands().take(self.callee().map_or(0, |_| llvm!(LLVMGetNumArgOperands(self.0))) as usize)
    }

    /// The first instruction that runs after this one has ended normally, other than a phi or an alloca.
    pub fn following(self) -> Option<Value<'c>> {
        let first = match self.opcode()? {
            LLVMOpcode::LLVMInvoke => llvm!(LLVMGetFirstInstruction(LLVMGetNormalDest(self.0))),
            _ => llvm!(LLVMGetNextInstruction(self.0)),
        };
        std::iter::successors(Value::wrap(first), |at| Value::wrap(llvm!(LLVMGetNextInstruction(at.0))))
            .find(|at| !at.is(LLVMOpcode::LLVMPHI) && !at.is(LLVMOpcode::LLVMAlloca))
    }

    /// Makes every use of this pointer a use of another.
    pub fn replace_with(self, other: PointerValue<'c>) {
        if self.as_basic().is_some_and(|own| own.get_type() == other.get_type().into()) {
            llvm!(LLVMReplaceAllUsesWith(self.0, other.as_value_ref()));
        }
    }

    pub fn as_instruction(self) -> Option<InstructionValue<'c>> {
        self.is_instruction().then(|| llvm!(InstructionValue::new(self.0)))
    }

    /// Gives what `builder` makes next the source location of this instruction.
    pub fn lend_location(self, builder: &Builder<'c>) {
        if self.is_instruction() {
            llvm!(LLVMSetCurrentDebugLocation2(builder.as_mut_ptr(), LLVMInstructionGetDebugLoc(self.0)));
        }
    }
}

fn text(start: *const c_char, length: usize) -> String {
    if start.is_null() {
        return String::new();
    }
    String::from_utf8_lossy(llvm!(std::slice::from_raw_parts(start.cast(), length))).into_owned()
}

pub fn signature(function: FunctionValue<'_>) -> Signature {
    Signature(llvm!(LLVMGlobalGetValueType(function.as_value_ref())))
}

pub fn leave_comdat(function: FunctionValue<'_>) {
    llvm!(LLVMSetComdat(function.as_value_ref(), std::ptr::null_mut()));
}

pub fn instructions(block: BasicBlock<'_>) -> impl Iterator<Item = Value<'_>> {
    let first = Value::wrap(llvm!(LLVMGetFirstInstruction(block.as_mut_ptr())));
    std::iter::successors(first, |instruction| Value::wrap(llvm!(LLVMGetNextInstruction(instruction.0))))
}

pub fn terminator(block: BasicBlock<'_>) -> Option<Value<'_>> {
    Value::wrap(llvm!(LLVMGetBasicBlockTerminator(block.as_mut_ptr())))
}

/// The successors of `block`, with repeats.
pub fn successors(block: BasicBlock<'_>) -> impl Iterator<Item = BasicBlock<'_>> {
    terminator(block).into_iter().flat_map(|last| {
        (0..llvm!(LLVMGetNumSuccessors(last.0)))
            .filter_map(move |i| llvm!(BasicBlock::new(LLVMGetSuccessor(last.0, i))))
    })
}

/// Each alias, with the function or variable that it leads to in the end.
pub fn aliases<'c>(module: &inkwell::module::Module<'c>) -> impl Iterator<Item = (Value<'c>, Value<'c>)> {
    use LLVMValueKind::{LLVMConstantExprValueKind, LLVMGlobalAliasValueKind};
    let first = Value::wrap(llvm!(LLVMGetFirstGlobalAlias(module.as_mut_ptr())));
    let onward = |at: &Value<'c>| {
        at.operands().next().filter(|_| matches!(at.kind(), LLVMGlobalAliasValueKind | LLVMConstantExprValueKind))
    };
    std::iter::successors(first, |alias| Value::wrap(llvm!(LLVMGetNextGlobalAlias(alias.0))))
        .map(move |alias| (alias, std::iter::successors(Some(alias), onward).last().unwrap_or(alias)))
}

/// The constant address `offset` bytes into `base`, which must be a constant.
pub fn offset<'c>(base: PointerValue<'c>, offset: u64) -> PointerValue<'c> {
    assert!(base.is_const());
    let context = base.get_type().get_context();
    let index = context.i64_type().const_int(offset, false);
    llvm!(base.const_in_bounds_gep(context.i8_type(), &[index]))
}

/// Whether [`move_terminator`] works on `block`. Once critical edges are split, only a computed jump can loop to
/// itself.
pub fn can_move_terminator(block: BasicBlock<'_>) -> bool {
    successors(block).all(|next| next != block) && !instructions(block).any(Value::is_must_tail_call)
}

/// Moves the terminator of `block` to the empty block `tail`, leaving `block` open. Successors' phis follow it.
pub fn move_terminator<'c>(builder: &Builder<'c>, block: BasicBlock<'c>, tail: BasicBlock<'c>) {
    let Some(last) = terminator(block) else { return };
    let (from, to) =
        (llvm!(LLVMBasicBlockAsValue(block.as_mut_ptr())), llvm!(LLVMBasicBlockAsValue(tail.as_mut_ptr())));
    // The C API cannot split a block. Replacing a block updates its successors' phis as well as the jumps to it, and
    // replacing back while `tail` has no successors undoes only the jumps.
    llvm!(LLVMReplaceAllUsesWith(from, to));
    llvm!(LLVMReplaceAllUsesWith(to, from));
    let name = std::ffi::CString::new(last.name()).unwrap_or_default();
    last.lend_location(builder);
    llvm!(LLVMInstructionRemoveFromParent(last.0));
    builder.position_at_end(tail);
    llvm!(LLVMInsertIntoBuilderWithName(builder.as_mut_ptr(), last.0, name.as_ptr()));
}

/// The entries of a constant array.
pub fn elements<'c>(array: BasicValueEnum<'c>) -> Vec<BasicValueEnum<'c>> {
    Value::of(array).operands().map(|element| llvm!(BasicValueEnum::new(element.0))).collect()
}

/// A constant array of `elements`, which must be constants of one type, and at least one.
pub fn array<'c>(elements: &[BasicValueEnum<'c>]) -> BasicValueEnum<'c> {
    assert!(elements.iter().all(|element| element.get_type() == elements[0].get_type()));
    let mut raw: Vec<LLVMValueRef> = elements.iter().map(AsValueRef::as_value_ref).collect();
    llvm!(BasicValueEnum::new(LLVMConstArray2(LLVMTypeOf(raw[0]), raw.as_mut_ptr(), raw.len() as u64)))
}

/// Deletes a global that nothing uses. The caller must hold no other handle to it.
pub fn delete(global: inkwell::values::GlobalValue<'_>) {
    assert!(Value::of(global).users().next().is_none());
    llvm!(global.delete());
}
