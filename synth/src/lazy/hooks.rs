//! Puts a hook before each access that may be to lazily built memory.
//!
//! The module already has its coverage counters, so the branches added here get none, and both builds of the library
//! count alike. A hook is one inline comparison with the end of the arena. Only an address below it reaches the runtime.

use super::ir::ModuleWriter;
use super::libc::{self, AccessSize};
use super::sites::{FieldKey, Stored, ValueTests};
use super::{Error, LazyPlan, allocator, entry, verify};
use fuzzwright_analyzer::bitcode;
use fuzzwright_analyzer::value::{Opcode, Value};
use fuzzwright_wire::lazy::{Access, Site};
use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::context::Context;
use inkwell::module::Linkage;
use inkwell::targets::TargetData;
use inkwell::types::{AnyType, AnyTypeEnum, BasicTypeEnum, FunctionType};
use inkwell::values::{
    BasicValueEnum, CallSiteValue, FunctionValue, InstructionOpcode, InstructionValue, IntValue, PointerValue,
};
use std::path::Path;

const TOUCH: &str = "fuzzwright.touch";
const PUBLISH: &str = "fuzzwright.publish";
/// Tells the code generator to move the slow path out of line, and to spill registers there.
const ODDS_AGAINST_ARENA: u32 = 2000;
/// A copy of up to this many aligned bytes is taken for a struct's, which may hold pointers.
const MAX_STRUCT_COPY: i64 = 512;

/// Writes to `out` the coverage-instrumented module in `instrumented`, with hooks and with an entry for each call of
/// `plans`. It is compiled with the same flags.
pub fn hook(instrumented: &Path, plans: &[LazyPlan], out: &Path) -> Result<(), Error> {
    let context = Context::create();
    let module = bitcode::parse(&context, instrumented)?;
    let writer = ModuleWriter::new(&module);
    for plan in plans {
        let faults = verify(plan);
        if !faults.is_empty() {
            return Err(Error::Plan { name: plan.name.clone(), faults });
        }
        plan.calls.iter().try_for_each(|call| entry::add(&writer, call))?;
    }

    let functions: Vec<_> = module.get_functions().collect();
    let instructions: Vec<_> = functions
        .iter()
        .flat_map(|function| function.get_basic_block_iter().flat_map(|block| block.get_instructions()))
        .collect();
    let layout = TargetData::create(&module.get_data_layout().as_str().to_string_lossy());
    let mut hooks = Hooks { writer, layout, stored: Stored::default(), stubs: Vec::new() };
    for &instruction in instructions.iter().filter(|instruction| instruction.get_opcode() == InstructionOpcode::Store) {
        let field = operand(instruction, 0).and_then(|value| hooks.field(instruction, 1, &value.get_type()));
        field.into_iter().for_each(|field| hooks.stored.add(field));
    }

    hooks.define_fast_paths()?;
    for instruction in instructions {
        hooks.instruction(instruction)?;
    }
    for function in functions {
        hooks.function(function)?;
    }
    hooks.writer.verify()?;
    if module.write_bitcode_to_path(out) { Ok(()) } else { Err(Error::Write(out.to_owned())) }
}

struct Hooks<'m, 'c> {
    writer: ModuleWriter<'m, 'c>,
    layout: TargetData,
    stored: Stored<'m>,
    stubs: Vec<FunctionValue<'c>>,
}

fn operand(instruction: InstructionValue<'_>, index: u32) -> Option<BasicValueEnum<'_>> {
    instruction.get_operand(index)?.value()
}

impl<'m, 'c> Hooks<'m, 'c> {
    fn view(&self, value: impl inkwell::values::AsValueRef) -> Value<'m> {
        Value::of(self.writer.module, value)
    }

    /// Each tests its first argument, and passes the rest to the runtime. The compiler inlines them.
    fn define_fast_paths(&self) -> Result<(), Error> {
        let ModuleWriter { context, builder, .. } = &self.writer;
        let pointer = self.writer.pointer_type().into();
        let touch = [pointer, pointer, context.i64_type().into(), context.i32_type().into(), pointer];
        for (name, slow_path, types) in
            [(TOUCH, "fuzzwright_lazy_touch", &touch[..]), (PUBLISH, "fuzzwright_lazy_publish", &touch[..2])]
        {
            let function = self.writer.define(name, context.void_type().fn_type(types, false), Linkage::Internal);
            function.add_attribute(AttributeLoc::Function, self.writer.attribute("alwaysinline"));
            let parameters = function.get_params();
            let (slow, done) =
                (context.append_basic_block(function, "slow"), context.append_basic_block(function, "done"));
            let branch = builder.build_conditional_branch(
                self.writer.is_low(parameters[0].into_pointer_value())?,
                slow,
                done,
            )?;
            let weight = |weight| self.writer.int(weight).into();
            let odds = [context.metadata_string("branch_weights").into(), weight(1), weight(ODDS_AGAINST_ARENA)];
            branch
                .set_metadata(context.metadata_node(&odds), context.get_kind_id("prof"))
                .map_err(|error| Error::Llvm(error.to_string()))?;
            builder.position_at_end(slow);
            self.writer.call(slow_path, &parameters[1..])?;
            builder.build_unconditional_branch(done)?;
            builder.position_at_end(done);
            builder.build_return(None)?;
        }
        Ok(())
    }

    fn instruction(&mut self, instruction: InstructionValue<'c>) -> Result<(), Error> {
        match instruction.get_opcode() {
            InstructionOpcode::Load | InstructionOpcode::AtomicRMW => self.read(instruction, instruction.get_type()),
            InstructionOpcode::AtomicCmpXchg => match operand(instruction, 1) {
                Some(expected) => self.read(instruction, expected.get_type().as_any_type_enum()),
                None => Ok(()),
            },
            InstructionOpcode::Store => self.write(instruction),
            InstructionOpcode::Call | InstructionOpcode::Invoke => self.call(instruction),
            _ => Ok(()),
        }
    }

    /// The pointer in an operand, unless it is known to lead into a variable.
    fn suspect(&self, instruction: InstructionValue<'c>, index: u32) -> Option<PointerValue<'c>> {
        let address = self.view(instruction).operand(index).filter(|address| address.is_pointer())?;
        let object = address.object();
        if object.is_constant() || object.opcode() == Some(Opcode::LLVMAlloca) || is_thread_local(object) {
            return None;
        }
        Some(operand(instruction, index)?.into_pointer_value())
            .filter(|pointer| pointer.get_type() == self.writer.pointer_type())
    }

    fn field(&self, access: InstructionValue<'c>, address: u32, ty: &dyn AnyType<'c>) -> Option<FieldKey<'m>> {
        let (base, offset) = self.view(access).operand(address)?.split_offset(self.writer.module);
        let tag = access.get_metadata(self.writer.context.get_kind_id("tbaa")).map(|tag| self.view(tag));
        // The counters are many, and are no field of anything.
        let is_counter =
            base.is_variable() && access.get_metadata(self.writer.context.get_kind_id("nosanitize")).is_some();
        (!is_counter).then(|| FieldKey { offset, size: self.layout.get_store_size(ty), tag })
    }

    /// Emits a hook where the builder stands.
    fn touch(&self, address: PointerValue<'c>, size: IntValue<'c>, site: Site, constants: &[u64]) -> Result<(), Error> {
        let writer = &self.writer;
        let size = writer.builder.build_int_z_extend_or_bit_cast(size, writer.context.i64_type(), "")?;
        let (site, constants) = (writer.int(site.0), writer.constants(constants));
        writer.call(TOUCH, &[base(address).into(), address.into(), size.into(), site.into(), constants.into()])
    }

    fn read(&self, load: InstructionValue<'c>, ty: AnyTypeEnum<'c>) -> Result<(), Error> {
        let Some((address, field)) = self.suspect(load, 0).zip(self.field(load, 0, &ty)) else { return Ok(()) };
        self.writer.builder.position_before(&load);
        let unaligned = load.get_alignment().is_ok_and(|alignment| alignment == 1);
        let access = match ty {
            AnyTypeEnum::PointerType(_) => Access::Pointer,
            AnyTypeEnum::VectorType(vector) if vector.get_element_type().is_pointer_type() => Access::Pointer,
            AnyTypeEnum::IntType(_) if !unaligned && field.size <= 8 => Access::Number,
            AnyTypeEnum::StructType(_) => return self.whole_struct(address, ty),
            AnyTypeEnum::ArrayType(_) => Access::Words,
            _ => Access::Bytes,
        };
        let uses = if access == Access::Bytes { ValueTests::default() } else { ValueTests::of(self.view(load)) };
        let maintained = if self.stored.covers(field) { Site::MAINTAINED } else { 0 };
        self.touch(address, self.writer.word(field.size), Site::new(access, uses.flags() | maintained), &uses.constants)
    }

    /// Builds a struct that is about to be copied: the pointers among its members, and then the rest as bytes.
    fn whole_struct(&self, address: PointerValue<'c>, ty: AnyTypeEnum<'_>) -> Result<(), Error> {
        let writer = &self.writer;
        let mut pending = vec![(ty, 0)];
        while let Some((member, offset)) = pending.pop() {
            match member {
                AnyTypeEnum::StructType(record) => {
                    pending.extend((0..).zip(record.get_field_types()).filter_map(|(index, field)| {
                        Some((field.as_any_type_enum(), offset + self.layout.offset_of_element(&record, index)?))
                    }))
                }
                AnyTypeEnum::PointerType(_) => {
                    // SAFETY: this only builds an instruction, and an `i8` may be indexed by any one number.
                    let place = unsafe {
                        writer.builder.build_gep(writer.context.i8_type(), address, &[writer.word(offset)], "")
                    }?;
                    self.touch(place, writer.word(8), Site::new(Access::Pointer, 0), &[])?;
                }
                _ => {}
            }
        }
        self.touch(
            address,
            writer.word(self.layout.get_store_size(&ty)),
            Site::new(Access::Bytes, Site::MAINTAINED),
            &[],
        )
    }

    fn write(&self, store: InstructionValue<'c>) -> Result<(), Error> {
        let Some((value, place)) = operand(store, 0).zip(operand(store, 1)) else { return Ok(()) };
        self.writer.builder.position_before(&store);
        if let Some(address) = self.suspect(store, 1) {
            let size = self.writer.word(self.layout.get_store_size(&value.get_type()));
            return self.touch(address, size, Site::new(Access::Write, 0), &[]);
        }
        let variable = self.view(place).object();
        let is_global = (variable.is_variable() || is_thread_local(variable)) && place.get_type() == value.get_type();
        if is_global && self.suspect(store, 0).is_some() {
            self.writer.call(PUBLISH, &[value, place])?;
        }
        Ok(())
    }

    fn call(&mut self, call: InstructionValue<'c>) -> Result<(), Error> {
        let view = self.view(call);
        let (Some(callee), Ok(site)) = (view.callee(), CallSiteValue::try_from(call)) else { return Ok(()) };
        let name = (callee.is_function() && !callee.is_defined()).then(|| callee.name());
        if name.as_deref().is_some_and(libc::gives_up) {
            self.writer.builder.position_before(&call);
            return self.writer.abandon();
        }
        for position in 0..site.count_arguments() {
            let Some(address) = self.suspect(call, position) else { continue };
            self.writer.builder.position_before(&call);
            let by_value =
                site.get_enum_attribute(AttributeLoc::Param(position), Attribute::get_named_enum_kind_id("byval"));
            if let Some(attribute) = by_value {
                self.whole_struct(address, attribute.get_type_value())?;
            } else if let Some(name) = &name {
                self.library_argument(site, call, name, position, address)?;
            }
        }

        // A made-up function pointer leads into the arena, like any other. So does a made-up table of virtual methods.
        let last = call.get_num_operands() - 1;
        if let Some(target) = (!callee.is_inline_asm()).then(|| self.suspect(call, last)).flatten() {
            let stub = self.stub(called_type(call))?.as_global_value().as_pointer_value();
            self.writer.builder.position_before(&call);
            call.set_operand(last, self.writer.builder.build_select(self.writer.is_low(target)?, stub, target, "")?);
        }
        Ok(())
    }

    fn library_argument(
        &self,
        site: CallSiteValue<'c>,
        call: InstructionValue<'c>,
        name: &str,
        position: u32,
        address: PointerValue<'c>,
    ) -> Result<(), Error> {
        let Some((mut access, extent)) = libc::access(name, position as usize) else { return Ok(()) };
        let count = match extent {
            AccessSize::Counted(at) if (at as u32) < site.count_arguments() => operand(call, at as u32),
            AccessSize::Counted(_) | AccessSize::Unknown => None,
        };
        let size = match count {
            Some(BasicValueEnum::IntValue(count)) if count.get_type().get_bit_width() <= 64 => count,
            _ if extent == AccessSize::Unknown => self.writer.word(u64::MAX),
            // Not the C library's function of that name after all.
            _ => return Ok(()),
        };
        let mut flags = if libc::allows_null(name) { Site::NULLABLE } else { 0 };
        let alignment =
            site.get_enum_attribute(AttributeLoc::Param(position), Attribute::get_named_enum_kind_id("align"));
        let is_struct = alignment.is_some_and(|alignment| alignment.get_enum_value() >= 8)
            && self.view(size).integer().is_some_and(|size| size <= MAX_STRUCT_COPY);
        if access == Access::Bytes && is_struct {
            (access, flags) = (Access::Words, Site::MAINTAINED);
        }
        if access == Access::WroteText {
            // Nothing may follow an invoke, or come between a `musttail` call and its return.
            match call.get_next_instruction().filter(|next| next.get_opcode() != InstructionOpcode::Return) {
                Some(next) => self.writer.builder.position_before(&next),
                None => access = Access::Escape,
            }
        }
        self.touch(address, size, Site::new(access, flags), &[])
    }

    /// A function of this type that does nothing, and returns what the input says.
    fn stub(&mut self, ty: FunctionType<'c>) -> Result<FunctionValue<'c>, Error> {
        if let Some(&stub) = self.stubs.iter().find(|stub| stub.get_type() == ty) {
            return Ok(stub);
        }
        let writer = &self.writer;
        let stub = writer.define("fuzzwright.stub", ty, Linkage::Internal);
        let site = |access| Site::new(access, Site::RESULT);
        let result = match ty.get_return_type() {
            Some(returns) if returns == writer.pointer_type().into() => {
                Some(writer.pointer(site(Access::Pointer), "")?)
            }
            Some(BasicTypeEnum::IntType(int)) if int.get_bit_width() <= 64 => {
                let number = writer.number(int.get_bit_width(), site(Access::Number), &[], "")?;
                Some(writer.builder.build_int_truncate_or_bit_cast(number.into_int_value(), int, "")?.into())
            }
            other => other.map(BasicTypeEnum::const_zero),
        };
        writer.builder.build_return(result.as_ref().map(|value| value as _))?;
        self.stubs.push(stub);
        Ok(stub)
    }

    fn function(&self, function: FunctionValue<'c>) -> Result<(), Error> {
        if function.count_basic_blocks() > 0 {
            // A hook writes through a pointer that the function only reads.
            for place in (0..function.count_params()).map(AttributeLoc::Param) {
                function.remove_enum_attribute(place, Attribute::get_named_enum_kind_id("readonly"));
            }
            return Ok(());
        }
        allocator::shield(&self.writer, function)
    }
}

/// What an address is an offset from. Testing that serves every field of an object, and catches a wild index too.
fn base(address: PointerValue<'_>) -> PointerValue<'_> {
    let step = |address: &PointerValue<'_>| {
        address.as_instruction().is_some_and(|made| made.get_opcode() == InstructionOpcode::GetElementPtr)
    };
    let bases = std::iter::successors(Some(address), |address| {
        operand(address.as_instruction().filter(|_| step(address))?, 0)?.try_into().ok()
    });
    bases.take(64).last().unwrap_or(address)
}

fn is_thread_local(object: Value<'_>) -> bool {
    object.callee().is_some_and(|callee| callee.name().starts_with("llvm.threadlocal.address"))
}

fn called_type(call: InstructionValue<'_>) -> FunctionType<'_> {
    use inkwell::values::AsValueRef;
    // SAFETY: `call` is a call or an invoke, for which LLVM gives a function type.
    unsafe { FunctionType::new(inkwell::llvm_sys::core::LLVMGetCalledFunctionType(call.as_value_ref())) }
}
