//! A safe view of debug info nodes, which inkwell can build but not read.
//!
//! The C API gives a node's links as numbered operands, whose order is that of `DebugInfoMetadata.h`. It has no getter
//! for a few integer fields, and those are read from the node's printed form.

use inkwell::llvm_sys::core::*;
use inkwell::llvm_sys::debuginfo::*;
use inkwell::llvm_sys::prelude::{LLVMContextRef, LLVMMetadataRef, LLVMValueRef};
use inkwell::values::{AsValueRef, FunctionValue, GlobalValue};
use std::collections::BTreeMap;
use std::ffi::CStr;
use std::marker::PhantomData;
use std::path::PathBuf;

/// The `DW_TAG_` values.
pub mod tag {
    pub const ARRAY: u16 = 0x01;
    pub const CLASS: u16 = 0x02;
    pub const ENUMERATION: u16 = 0x04;
    pub const MEMBER: u16 = 0x0d;
    pub const POINTER: u16 = 0x0f;
    pub const REFERENCE: u16 = 0x10;
    pub const STRUCTURE: u16 = 0x13;
    pub const SUBROUTINE: u16 = 0x15;
    pub const TYPEDEF: u16 = 0x16;
    pub const UNION: u16 = 0x17;
    pub const INHERITANCE: u16 = 0x1c;
    pub const BASE: u16 = 0x24;
    pub const CONST: u16 = 0x26;
    pub const VARIABLE: u16 = 0x34;
    pub const VOLATILE: u16 = 0x35;
    pub const RESTRICT: u16 = 0x37;
    pub const NAMESPACE: u16 = 0x39;
    pub const RVALUE_REFERENCE: u16 = 0x42;
    pub const ATOMIC: u16 = 0x47;
}

/// A metadata node of a verified module.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Node<'m> {
    /// The node, wrapped as a value. LLVM makes one wrapper for each node.
    value: LLVMValueRef,
    module: PhantomData<&'m ()>,
}

macro_rules! llvm {
    ($call:expr) => {
        // SAFETY: the node belongs to a live module, whose verifier has checked that each link leads to the kind of
        // node that the accessor is documented for.
        unsafe { $call }
    };
}

impl<'m> Node<'m> {
    fn wrap(context: LLVMContextRef, metadata: LLVMMetadataRef) -> Option<Self> {
        (!metadata.is_null())
            .then(|| Node { value: llvm!(LLVMMetadataAsValue(context, metadata)), module: PhantomData })
    }

    fn metadata(self) -> LLVMMetadataRef {
        llvm!(LLVMValueAsMetadata(self.value))
    }

    fn operands(self) -> Vec<LLVMValueRef> {
        let mut operands = vec![std::ptr::null_mut(); llvm!(LLVMGetMDNodeNumOperands(self.value)) as usize];
        llvm!(LLVMGetMDNodeOperands(self.value, operands.as_mut_ptr()));
        operands
    }

    fn operand(self, index: usize) -> Option<LLVMValueRef> {
        self.operands().get(index).copied().filter(|operand| !operand.is_null())
    }

    fn from_operand(value: LLVMValueRef) -> Option<Self> {
        (!value.is_null() && !llvm!(LLVMIsAMDNode(value)).is_null()).then_some(Node { value, module: PhantomData })
    }

    fn link(self, index: usize) -> Option<Self> {
        self.operand(index).and_then(Node::from_operand)
    }

    fn list(self, index: usize) -> Vec<Option<Self>> {
        self.link(index).map(Node::operands).unwrap_or_default().into_iter().map(Node::from_operand).collect()
    }

    fn string(self, index: usize) -> String {
        let mut length = 0;
        let text = self.operand(index).map(|operand| llvm!(LLVMGetMDString(operand, &mut length)));
        let bytes = text
            .filter(|text| !text.is_null())
            .map(|text| llvm!(std::slice::from_raw_parts(text.cast(), length as usize)));
        String::from_utf8_lossy(bytes.unwrap_or_default()).into_owned()
    }

    fn integer(self, index: usize) -> Option<i64> {
        let constant = self.operand(index).filter(|&operand| !llvm!(LLVMIsAConstantInt(operand)).is_null())?;
        Some(llvm!(LLVMConstIntGetSExtValue(constant)))
    }

    /// The text after `name: ` in the printed node.
    pub fn field(self, name: &str) -> Option<String> {
        let printed = llvm!(LLVMPrintValueToString(self.value));
        let text = llvm!(CStr::from_ptr(printed)).to_string_lossy().into_owned();
        llvm!(LLVMDisposeMessage(printed));
        let (_, tail) = text.rsplit_once(&format!(" {name}: "))?;
        tail.split([',', ')']).next().map(str::to_owned)
    }

    pub fn tag(self) -> u16 {
        llvm!(LLVMGetDINodeTag(self.metadata()))
    }

    /// Of a type, namespace or subprogram.
    pub fn name(self) -> String {
        self.string(2)
    }

    /// Of a type, namespace or subprogram: the namespace or class around it.
    pub fn scope(self) -> Option<Self> {
        self.link(1).filter(|scope| [tag::NAMESPACE, tag::CLASS, tag::STRUCTURE, tag::UNION].contains(&scope.tag()))
    }

    /// Of a type or subprogram.
    pub fn file(self) -> Option<PathBuf> {
        self.link(0).map(|file| PathBuf::from(file.string(1)).join(file.string(0)))
    }

    /// Of a derived or composite type. `None` stands for `void`.
    pub fn base(self) -> Option<Self> {
        self.link(5)
    }

    /// Of a composite type: its members, enumerators or dimensions.
    pub fn elements(self) -> Vec<Self> {
        self.list(6).into_iter().flatten().collect()
    }

    /// Of a subroutine type: the result, then the parameters. `None` is `void` as the first, and `...` as the last.
    pub fn signature(self) -> Vec<Option<Self>> {
        self.list(5)
    }

    /// Of a type.
    pub fn size_bits(self) -> u64 {
        self.integer(3).unwrap_or(0) as u64
    }

    /// Of a member.
    pub fn offset_bits(self) -> u64 {
        self.integer(4).unwrap_or(0) as u64
    }

    /// Of a type: the alignment that its source asked for, or 0.
    pub fn align_bits(self) -> u64 {
        llvm!(LLVMDITypeGetAlignInBits(self.metadata())).into()
    }

    /// Of a type: whether it has one of the `LLVMDIFlag` bits.
    pub fn has_flag(self, flag: LLVMDIFlags) -> bool {
        llvm!(LLVMDITypeGetFlags(self.metadata())) & flag != 0
    }

    /// Of a member: whether it says that it is public. That of a struct need not say so.
    pub fn is_public(self) -> bool {
        self.has_flag(LLVMDIFlagPrivate) && self.has_flag(LLVMDIFlagProtected)
    }

    /// Of a member: whether it says that it is private or protected.
    pub fn is_restricted(self) -> bool {
        self.has_flag(LLVMDIFlagAccessibility) && !self.is_public()
    }

    /// Of a compile unit: the enums that it uses.
    pub fn enumerations(self) -> Vec<Self> {
        self.list(4).into_iter().flatten().collect()
    }

    pub fn type_of_global(global: GlobalValue<'m>) -> Option<Self> {
        let (value, mut count) = (global.as_value_ref(), 0);
        let context = llvm!(LLVMGetTypeContext(LLVMTypeOf(value)));
        let debug_kind = llvm!(LLVMGetMDKindIDInContext(context, c"dbg".as_ptr(), 3));
        let entries = llvm!(LLVMGlobalCopyAllMetadata(value, &mut count));
        let index =
            (0..count as u32).find(|&index| llvm!(LLVMValueMetadataEntriesGetKind(entries, index)) == debug_kind);
        let expression = index.map(|index| llvm!(LLVMValueMetadataEntriesGetMetadata(entries, index)));
        llvm!(LLVMDisposeValueMetadataEntries(entries));
        Node::wrap(context, expression?)?.link(0)?.link(3)
    }

    /// Of an array's dimension.
    pub fn count(self) -> Option<u64> {
        self.integer(0).and_then(|count| u64::try_from(count).ok())
    }

    /// Of an enumerator: its name and value.
    pub fn enumerator(self) -> Option<(String, i128)> {
        Some((self.string(0), self.field("value")?.parse().ok()?))
    }
}

/// The debug info of a function's definition.
#[derive(Clone, Copy)]
pub struct Subprogram<'m> {
    pub node: Node<'m>,
    function: FunctionValue<'m>,
    context: LLVMContextRef,
}

impl<'m> Subprogram<'m> {
    pub fn of(function: FunctionValue<'m>) -> Option<Self> {
        let context = llvm!(LLVMGetTypeContext(LLVMTypeOf(function.as_value_ref())));
        let node = Node::wrap(context, llvm!(LLVMGetSubprogram(function.as_value_ref())))?;
        Some(Subprogram { node, function, context })
    }

    pub fn line(self) -> u32 {
        llvm!(LLVMDISubprogramGetLine(self.node.metadata()))
    }

    pub fn unit(self) -> Option<Node<'m>> {
        self.node.link(5)
    }

    /// Its subroutine type. With line tables alone there is none.
    pub fn ty(self) -> Option<Node<'m>> {
        self.node.link(4).filter(|ty| !ty.signature().is_empty())
    }

    /// The names of the parameters by position, counted from 0 and with `this`.
    pub fn parameter_names(self) -> BTreeMap<usize, String> {
        // Optimized code lists its variables. Other code describes each parameter in its first block.
        let mut variables: Vec<Node> = self.node.list(7).into_iter().flatten().collect();
        if variables.is_empty() {
            variables = self.described_on_entry();
        }
        let own = variables.into_iter().filter(|node| node.tag() == tag::VARIABLE && node.link(0) == Some(self.node));
        let count = self.ty().map_or(0, |ty| ty.signature().len() - 1);
        let position = |node: Node| node.field("arg")?.parse::<usize>().ok()?.checked_sub(1);
        let mut names = BTreeMap::new();
        for variable in own {
            if names.len() == count {
                break;
            }
            names.extend(position(variable).map(|position| (position, variable.string(1))));
        }
        names
    }

    fn described_on_entry(self) -> Vec<Node<'m>> {
        let mut variables = Vec::new();
        for instruction in self.function.get_first_basic_block().iter().flat_map(|block| block.get_instructions()) {
            let mut record = llvm!(LLVMGetFirstDbgRecord(instruction.as_value_ref()));
            while !record.is_null() {
                if !matches!(
                    llvm!(LLVMDbgRecordGetKind(record)),
                    inkwell::llvm_sys::LLVMDbgRecordKind::LLVMDbgRecordLabel
                ) {
                    variables.extend(Node::wrap(self.context, llvm!(LLVMDbgVariableRecordGetVariable(record))));
                }
                record = llvm!(LLVMGetNextDbgRecord(record));
            }
        }
        variables
    }
}
