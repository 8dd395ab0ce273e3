//! Copies an LLVM module into a [`Program`]. This is the only part of the analysis that touches LLVM.
//!
//! It uses the C API, since inkwell reaches neither alias metadata nor the operands of constant expressions. Every
//! reference here comes from the one module, which is borrowed and unchanged for the whole of [`lift`], and each
//! accessor is called only after the kind of its value has been checked.

use super::path::Map;
use super::program::*;
use fuzzwright_model::contract::Op;
use inkwell::llvm_sys::core::*;
use inkwell::llvm_sys::prelude::*;
use inkwell::llvm_sys::target::*;
use inkwell::llvm_sys::{LLVMAtomicRMWBinOp, LLVMIntPredicate, LLVMOpcode, LLVMTypeKind, LLVMValueKind};
use inkwell::module::Module;

/// What [`super::Effects::of`] reads. The module can be dropped afterwards.
pub fn lift(module: &Module) -> Program {
    // SAFETY: the module is valid, and outlives the lifter.
    unsafe { Lifter::new(module.as_mut_ptr()).program() }
}

struct Lifter {
    module: LLVMModuleRef,
    layout: LLVMTargetDataRef,
    alias_kind: u32,
    symbols: Map<LLVMValueRef, Value>,
    locals: Map<LLVMValueRef, Value>,
    blocks: Map<LLVMBasicBlockRef, usize>,
    tags: Map<LLVMValueRef, Option<StructMember>>,
    records: Map<usize, u32>,
    /// The same by name, which is all that ties a constant's type to an alias tag.
    named: Map<String, Vec<u32>>,
}

fn chain<T>(first: *mut T, next: unsafe extern "C" fn(*mut T) -> *mut T) -> Vec<*mut T> {
    let present = |item: *mut T| (!item.is_null()).then_some(item);
    // SAFETY: `next` is the successor function of the list that `first` starts, and is never given null.
    std::iter::successors(present(first), |&item| present(unsafe { next(item) })).collect()
}

#[allow(unsafe_op_in_unsafe_fn, reason = "every line calls LLVM, under the one condition in the module's comment")]
impl Lifter {
    unsafe fn new(module: LLVMModuleRef) -> Self {
        Self {
            module,
            layout: LLVMGetModuleDataLayout(module),
            alias_kind: LLVMGetMDKindIDInContext(LLVMGetModuleContext(module), c"tbaa".as_ptr(), 4),
            symbols: Map::default(),
            locals: Map::default(),
            blocks: Map::default(),
            tags: Map::default(),
            records: Map::default(),
            named: Map::default(),
        }
    }

    unsafe fn program(mut self) -> Program {
        let functions = chain(LLVMGetFirstFunction(self.module), LLVMGetNextFunction);
        let globals = chain(LLVMGetFirstGlobal(self.module), LLVMGetNextGlobal);
        self.symbols.extend(functions.iter().zip(0..).map(|(&function, index)| (function, Value::Function(index))));
        self.symbols.extend(globals.iter().zip(0..).map(|(&global, index)| (global, Value::Global(index, 0))));
        let mut aliases = Vec::new();
        for alias in chain(LLVMGetFirstGlobalAlias(self.module), LLVMGetNextGlobalAlias) {
            let target = self.value(LLVMAliasGetAliasee(alias));
            self.symbols.insert(alias, target);
            if let Value::Function(index) = target {
                aliases.push((Self::name(alias), index));
            }
        }
        let functions = functions.into_iter().map(|function| self.function(function)).collect();
        Program { globals: globals.into_iter().map(|global| self.global(global)).collect(), functions, aliases }
    }

    unsafe fn name(value: LLVMValueRef) -> String {
        let mut length = 0;
        let name = LLVMGetValueName2(value, &mut length);
        if length == 0 {
            return String::new();
        }
        String::from_utf8_lossy(std::slice::from_raw_parts(name.cast(), length)).into_owned()
    }

    unsafe fn size(&self, ty: LLVMTypeRef) -> u32 {
        if LLVMTypeIsSized(ty) == 0 { 0 } else { LLVMABISizeOfType(self.layout, ty).min(1 << 30) as u32 }
    }

    unsafe fn global(&self, value: LLVMValueRef) -> Global {
        let mut global =
            Global { name: Self::name(value), constant: LLVMIsGlobalConstant(value) != 0, ..Global::default() };
        let initial = LLVMGetInitializer(value);
        if initial.is_null() {
            global.initialized = true;
            return global;
        }
        global.initialized = LLVMIsNull(initial) == 0;
        if !LLVMIsAConstantDataArray(initial).is_null() && LLVMIsConstantString(initial) != 0 {
            let mut length = 0;
            let text = LLVMGetAsString(initial, &mut length);
            let bytes = std::slice::from_raw_parts(text.cast::<u8>(), length);
            global.text = bytes.strip_suffix(&[0]).filter(|_| global.constant).map(<[u8]>::to_vec);
        }
        self.table(initial, 0, 0, &mut global.entries);
        if global.name.starts_with("_ZTV") {
            // Objects point past the offset-to-top and the type information.
            global.entries.iter_mut().for_each(|entry| entry.member = entry.offset - 16);
        }
        global
    }

    unsafe fn table(&self, constant: LLVMValueRef, offset: i32, member: i32, entries: &mut Vec<TableEntry>) {
        let ty = LLVMTypeOf(constant);
        let is_struct = !LLVMIsAConstantStruct(constant).is_null();
        if is_struct || !LLVMIsAConstantArray(constant).is_null() {
            let elements = || (0..LLVMGetNumOperands(constant) as u32).map(|index| LLVMGetOperand(constant, index));
            let key = is_struct.then(|| elements().find_map(|element| Self::integer(element))).flatten();
            for (element, index) in elements().zip(0u32..) {
                let at = match is_struct {
                    true => LLVMOffsetOfElement(self.layout, ty, index) as i32,
                    false => index.wrapping_mul(self.size(LLVMTypeOf(element))) as i32,
                };
                self.table(element, offset.wrapping_add(at), if is_struct { at } else { member }, entries);
                if let Some(entry) = entries.last_mut().filter(|_| LLVMIsAFunction(element) == element) {
                    entry.key = key;
                    entry
                        .records
                        .extend(is_struct.then(|| self.named.get(&Self::tag(ty))).flatten().into_iter().flatten());
                }
            }
        } else if let Some(&Value::Function(function)) = self.symbols.get(&constant) {
            entries.push(TableEntry { offset, member, function, key: None, records: Vec::new() });
        }
    }

    unsafe fn has_attribute(function: LLVMValueRef, index: u32, name: &str) -> bool {
        let kind = LLVMGetEnumAttributeKindForName(name.as_ptr().cast(), name.len());
        !LLVMGetEnumAttributeAtIndex(function, index, kind).is_null()
    }

    unsafe fn successors(block: LLVMBasicBlockRef) -> Vec<LLVMBasicBlockRef> {
        let last = LLVMGetBasicBlockTerminator(block);
        (0..LLVMGetNumSuccessors(last)).map(|index| LLVMGetSuccessor(last, index)).collect()
    }

    unsafe fn reverse_post_order(entry: LLVMBasicBlockRef) -> Vec<LLVMBasicBlockRef> {
        let mut seen = Map::from_iter([(entry, ())]);
        let (mut order, mut stack) = (Vec::new(), vec![(entry, Self::successors(entry))]);
        while let Some((block, pending)) = stack.last_mut() {
            match pending.pop() {
                Some(next) if seen.insert(next, ()).is_none() => stack.push((next, Self::successors(next))),
                Some(_) => {}
                None => {
                    order.push(*block);
                    stack.pop();
                }
            }
        }
        order.reverse();
        order
    }

    unsafe fn function(&mut self, value: LLVMValueRef) -> Function {
        let params = LLVMCountParams(value);
        let mut function = Function {
            symbol: Self::name(value),
            signature: LLVMGlobalGetValueType(value) as usize,
            params,
            returns_in_memory: params > 0 && Self::has_attribute(value, 1, "sret"),
            never_returns: Self::has_attribute(value, u32::MAX, "noreturn"),
            ..Function::default()
        };
        if LLVMCountBasicBlocks(value) == 0 {
            return function;
        }
        let order = Self::reverse_post_order(LLVMGetEntryBasicBlock(value));
        self.blocks = order.iter().copied().zip(0..).collect();
        let mut instructions = Vec::new();
        for &block in &order {
            let start = instructions.len();
            instructions.extend(chain(LLVMGetFirstInstruction(block), LLVMGetNextInstruction));
            let successors = Self::successors(block).iter().map(|next| self.blocks[next]).collect();
            function.blocks.push(Block { code: start..instructions.len(), successors });
        }
        self.locals = instructions.iter().zip(0..).map(|(&found, index)| (found, Value::Result(index))).collect();
        self.locals.extend((0..params).map(|index| (LLVMGetParam(value, index), Value::Arg(index))));
        function.code = instructions.into_iter().map(|found| self.instruction(found)).collect();
        function
    }

    unsafe fn integer(value: LLVMValueRef) -> Option<i64> {
        if LLVMIsAConstantInt(value).is_null() || Self::class(LLVMTypeOf(value)) != Class::Int {
            return None;
        }
        match LLVMGetIntTypeWidth(LLVMTypeOf(value)) {
            1 => Some(LLVMConstIntGetZExtValue(value) as i64),
            2..=64 => Some(LLVMConstIntGetSExtValue(value)),
            _ => None,
        }
    }

    unsafe fn value(&self, value: LLVMValueRef) -> Value {
        let known = match LLVMGetValueKind(value) {
            LLVMValueKind::LLVMInstructionValueKind | LLVMValueKind::LLVMArgumentValueKind => {
                self.locals.get(&value).copied()
            }
            LLVMValueKind::LLVMConstantIntValueKind => Self::integer(value).map(Value::Int),
            LLVMValueKind::LLVMConstantPointerNullValueKind | LLVMValueKind::LLVMConstantAggregateZeroValueKind => {
                Some(Value::Int(0))
            }
            LLVMValueKind::LLVMConstantExprValueKind => match LLVMGetConstOpcode(value) {
                LLVMOpcode::LLVMGetElementPtr => match self.address(value) {
                    Instruction::Address { base: Value::Global(global, at), offset, .. } => {
                        Some(Value::Global(global, at.wrapping_add(offset as i32)))
                    }
                    _ => None,
                },
                LLVMOpcode::LLVMIntToPtr | LLVMOpcode::LLVMPtrToInt => Some(self.value(LLVMGetOperand(value, 0))),
                _ => None,
            },
            _ => self.symbols.get(&value).copied(),
        };
        known.unwrap_or(Value::Unknown)
    }

    unsafe fn class(ty: LLVMTypeRef) -> Class {
        match LLVMGetTypeKind(ty) {
            LLVMTypeKind::LLVMIntegerTypeKind => Class::Int,
            LLVMTypeKind::LLVMPointerTypeKind => Class::Pointer,
            LLVMTypeKind::LLVMFloatTypeKind | LLVMTypeKind::LLVMDoubleTypeKind => Class::Float,
            _ => Class::Other,
        }
    }

    unsafe fn address(&self, gep: LLVMValueRef) -> Instruction {
        let (mut ty, mut offset, mut indices) = (LLVMGetGEPSourceElementType(gep), 0i64, Vec::new());
        for position in 1..LLVMGetNumOperands(gep) as u32 {
            let index = self.value(LLVMGetOperand(gep, position));
            if position > 1 && LLVMGetTypeKind(ty) == LLVMTypeKind::LLVMStructTypeKind {
                let Value::Int(field) = index else { return Instruction::Other };
                offset = offset.wrapping_add(LLVMOffsetOfElement(self.layout, ty, field as u32) as i64);
                ty = LLVMStructGetTypeAtIndex(ty, field as u32);
                continue;
            }
            if position > 1 {
                ty = LLVMGetElementType(ty);
            }
            match index {
                Value::Int(count) => offset = offset.wrapping_add(count.wrapping_mul(self.size(ty).into())),
                _ => indices.push((index, self.size(ty))),
            }
        }
        Instruction::Address { base: self.value(LLVMGetOperand(gep, 0)), offset, indices }
    }

    /// A struct type's name in the source. Empty if it has none.
    unsafe fn tag(ty: LLVMTypeRef) -> String {
        let name = LLVMGetStructName(ty);
        let name = if name.is_null() { "".into() } else { std::ffi::CStr::from_ptr(name).to_string_lossy() };
        name.split('.').nth(1).filter(|tag| *tag != "anon").unwrap_or_default().to_owned()
    }

    fn record(&mut self, identity: usize, name: impl FnOnce() -> String) -> u32 {
        let next = self.records.len() as u32 + 1;
        *self.records.entry(identity).or_insert_with(|| {
            Some(name())
                .filter(|it| !it.is_empty())
                .into_iter()
                .for_each(|it| self.named.entry(it).or_default().push(next));
            next
        })
    }

    /// The number of the struct that an alias tag describes.
    unsafe fn described(&mut self, node: LLVMValueRef) -> u32 {
        self.record(node as usize, || {
            let mut length = 0;
            let text =
                Self::operands(node).first().map_or(std::ptr::null(), |name| LLVMGetMDString(*name, &mut length));
            let bytes = if text.is_null() { &[] } else { std::slice::from_raw_parts(text.cast(), length as usize) };
            String::from_utf8_lossy(bytes).into_owned()
        })
    }

    unsafe fn operands(node: LLVMValueRef) -> Vec<LLVMValueRef> {
        if node.is_null() || LLVMIsAMDNode(node).is_null() {
            return Vec::new();
        }
        let mut operands = vec![std::ptr::null_mut(); LLVMGetMDNodeNumOperands(node) as usize];
        LLVMGetMDNodeOperands(node, operands.as_mut_ptr());
        if operands.iter().any(|operand| operand.is_null()) { Vec::new() } else { operands }
    }

    /// Reads an alias tag, `(struct, scalar, offset)`, where a struct is `(name, type, offset, type, offset...)`.
    unsafe fn tagged(&mut self, tag: LLVMValueRef) -> Option<StructMember> {
        let &[base, scalar, offset, ..] = Self::operands(tag).as_slice() else { return None };
        let (mut record, mut offset) = (base, Self::integer(offset).filter(|_| base != scalar)?);
        for _ in 0..16 {
            let members = Self::operands(record);
            let mut members = members.get(1..)?.chunks_exact(2).map(|pair| (pair[0], Self::integer(pair[1])));
            let (inner, start) = members.rfind(|(_, start)| start.is_some_and(|start| start <= offset))?;
            if inner == scalar {
                let (outer, record) = (self.described(base), self.described(record));
                return Some(StructMember { outer, record, offset: offset as i32 });
            }
            (record, offset) = (inner, offset - start?);
        }
        None
    }

    /// Optimized code names the member in an alias tag, and unoptimized code in the type of the address.
    unsafe fn member(&mut self, access: LLVMValueRef, address: LLVMValueRef) -> Option<StructMember> {
        let tag = LLVMGetMetadata(access, self.alias_kind);
        if !tag.is_null() {
            if !self.tags.contains_key(&tag) {
                let member = self.tagged(tag);
                self.tags.insert(tag, member);
            }
            return self.tags[&tag];
        }
        if LLVMIsAGetElementPtrInst(address).is_null() || LLVMGetNumOperands(address) != 3 {
            return None;
        }
        let ty = LLVMGetGEPSourceElementType(address);
        if LLVMGetTypeKind(ty) != LLVMTypeKind::LLVMStructTypeKind {
            return None;
        }
        let offset = LLVMOffsetOfElement(self.layout, ty, Self::integer(LLVMGetOperand(address, 2))? as u32) as i32;
        let record = self.record(ty as usize, || Self::tag(ty));
        Some(StructMember { outer: record, record, offset })
    }

    unsafe fn access(&mut self, instruction: LLVMValueRef, address: u32, ty: LLVMTypeRef) -> MemoryAccess {
        let address = LLVMGetOperand(instruction, address);
        let member = self.member(instruction, address);
        MemoryAccess { address: self.value(address), bytes: self.size(ty), class: Self::class(ty), member }
    }

    unsafe fn comparison(&self, instruction: LLVMValueRef) -> Comparison {
        use LLVMIntPredicate::*;
        let predicate = LLVMGetICmpPredicate(instruction);
        let op = match predicate {
            LLVMIntEQ => Op::Eq,
            LLVMIntNE => Op::Ne,
            LLVMIntUGT | LLVMIntSGT => Op::Gt,
            LLVMIntUGE | LLVMIntSGE => Op::Ge,
            LLVMIntULT | LLVMIntSLT => Op::Lt,
            LLVMIntULE | LLVMIntSLE => Op::Le,
        };
        let unsigned = matches!(predicate, LLVMIntUGT | LLVMIntUGE | LLVMIntULT | LLVMIntULE);
        let pointers = Self::class(LLVMTypeOf(LLVMGetOperand(instruction, 0))) == Class::Pointer;
        match (self.value(LLVMGetOperand(instruction, 0)), self.value(LLVMGetOperand(instruction, 1))) {
            (right @ Value::Int(_), left) => Comparison { op: op.mirrored(), unsigned, pointers, left, right },
            (left, right) => Comparison { op, unsigned, pointers, left, right },
        }
    }

    unsafe fn is_checked_product(callee: LLVMValueRef) -> bool {
        !LLVMIsAFunction(callee).is_null()
            && LLVMGetIntrinsicID(callee) != 0
            && Self::name(callee).contains("mul.with.overflow")
    }

    unsafe fn instruction(&mut self, found: LLVMValueRef) -> Instruction {
        use LLVMOpcode::*;
        let operand = |index| self.value(LLVMGetOperand(found, index));
        let binary = |kind| match (operand(0), operand(1)) {
            (constant @ Value::Int(_), other)
                if matches!(kind, Arithmetic::Add | Arithmetic::Mul | Arithmetic::And) =>
            {
                Instruction::Binary(kind, other, constant)
            }
            (left, right) => Instruction::Binary(kind, left, right),
        };
        let ty = LLVMTypeOf(found);
        match LLVMGetInstructionOpcode(found) {
            LLVMAlloca => Instruction::Local,
            LLVMLoad => Instruction::Load(self.access(found, 0, ty)),
            LLVMStore => {
                let stored = operand(0);
                Instruction::Store(self.access(found, 1, LLVMTypeOf(LLVMGetOperand(found, 0))), stored)
            }
            LLVMAtomicRMW => match (LLVMGetAtomicRMWBinOp(found), operand(1)) {
                (LLVMAtomicRMWBinOp::LLVMAtomicRMWBinOpAdd, Value::Int(by)) => {
                    Instruction::Adjust(self.access(found, 0, ty), by)
                }
                (LLVMAtomicRMWBinOp::LLVMAtomicRMWBinOpSub, Value::Int(by)) => {
                    Instruction::Adjust(self.access(found, 0, ty), by.wrapping_neg())
                }
                _ => Instruction::Adjust(self.access(found, 0, ty), 0),
            },
            LLVMGetElementPtr => self.address(found),
            LLVMTrunc if Self::class(ty) == Class::Int && LLVMGetIntTypeWidth(ty) == 1 => {
                Instruction::LowBit(operand(0))
            }
            LLVMSExt => Instruction::Cast { value: operand(0), sign_extends: true },
            LLVMTrunc | LLVMZExt | LLVMPtrToInt | LLVMIntToPtr | LLVMBitCast | LLVMFreeze | LLVMExtractValue => {
                Instruction::Cast { value: operand(0), sign_extends: false }
            }
            LLVMInsertValue => binary(Arithmetic::Or),
            LLVMAdd => binary(Arithmetic::Add),
            LLVMSub => binary(Arithmetic::Sub),
            LLVMMul => binary(Arithmetic::Mul),
            LLVMUDiv | LLVMSDiv => binary(Arithmetic::Div),
            LLVMURem | LLVMSRem => binary(Arithmetic::Remainder),
            LLVMShl => binary(Arithmetic::ShiftLeft),
            LLVMLShr | LLVMAShr => binary(Arithmetic::ShiftRight),
            LLVMAnd => binary(Arithmetic::And),
            LLVMOr => binary(Arithmetic::Or),
            LLVMXor => binary(Arithmetic::Xor),
            LLVMICmp => Instruction::Compare(self.comparison(found)),
            LLVMPHI => {
                let incoming = (0..LLVMCountIncoming(found)).filter_map(|index| {
                    let block = self.blocks.get(&LLVMGetIncomingBlock(found, index))?;
                    Some((self.value(LLVMGetIncomingValue(found, index)), *block))
                });
                Instruction::Phi(incoming.collect(), Self::class(ty))
            }
            LLVMSelect => Instruction::Select { condition: operand(0), yes: operand(1), no: operand(2) },
            LLVMCall if Self::is_checked_product(LLVMGetCalledValue(found)) => binary(Arithmetic::Mul),
            LLVMCall | LLVMInvoke => Instruction::Call(CallSite {
                returns: Self::class(ty),
                like_allocator: Self::class(ty) == Class::Pointer
                    && (1..=3).contains(&LLVMGetNumArgOperands(found))
                    && Self::class(LLVMTypeOf(LLVMGetOperand(found, LLVMGetNumArgOperands(found) - 1))) == Class::Int,
                callee: self.value(LLVMGetCalledValue(found)),
                signature: LLVMGetCalledFunctionType(found) as usize,
                args: (0..LLVMGetNumArgOperands(found)).map(operand).collect(),
            }),
            LLVMRet => Instruction::Return(if LLVMGetNumOperands(found) == 0 { Value::Unknown } else { operand(0) }),
            LLVMBr if LLVMIsConditional(found) != 0 => Instruction::Branch(self.value(LLVMGetCondition(found))),
            LLVMSwitch => {
                let case = |index| Self::integer(LLVMGetSwitchCaseValue(found, index)).unwrap_or(0);
                Instruction::Switch(operand(0), (1..LLVMGetNumSuccessors(found)).map(case).collect())
            }
            _ => Instruction::Other,
        }
    }
}
