//! The pieces of IR that the hooks and the drivers share.

use super::Error;
use fuzzwright_wire::lazy::{ARENA_END, Access, Site};
use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::builder::Builder;
use inkwell::context::ContextRef;
use inkwell::module::{Linkage, Module};
use inkwell::types::{BasicMetadataTypeEnum, BasicType, BasicTypeEnum, FunctionType, PointerType};
use inkwell::values::{BasicMetadataValueEnum, BasicValueEnum, FunctionValue, IntValue, PointerValue};
use inkwell::{AddressSpace, IntPredicate};
use std::cell::RefCell;
use std::collections::HashMap;

/// A module that is being added to.
pub struct ModuleWriter<'m, 'c> {
    pub module: &'m Module<'c>,
    pub context: ContextRef<'c>,
    pub builder: Builder<'c>,
    tables: RefCell<HashMap<Vec<u64>, PointerValue<'c>>>,
}

impl<'m, 'c> ModuleWriter<'m, 'c> {
    pub fn new(module: &'m Module<'c>) -> Self {
        let context = module.get_context();
        Self { module, context, builder: context.create_builder(), tables: RefCell::default() }
    }

    pub fn pointer_type(&self) -> PointerType<'c> {
        self.context.ptr_type(AddressSpace::default())
    }

    pub fn word(&self, value: u64) -> IntValue<'c> {
        self.context.i64_type().const_int(value, false)
    }

    pub fn int(&self, value: u32) -> IntValue<'c> {
        self.context.i32_type().const_int(value.into(), false)
    }

    pub fn attribute(&self, name: &str) -> Attribute {
        self.context.create_enum_attribute(Attribute::get_named_enum_kind_id(name), 0)
    }

    /// Adds a function, and goes on writing at its start.
    pub fn define(&self, name: &str, ty: FunctionType<'c>, linkage: Linkage) -> FunctionValue<'c> {
        let function = self.module.add_function(name, ty, Some(linkage));
        // ASan walks the stack by frame pointers.
        function.add_attribute(AttributeLoc::Function, self.context.create_string_attribute("frame-pointer", "all"));
        self.builder.position_at_end(self.context.append_basic_block(function, "entry"));
        self.builder.unset_current_debug_location();
        function
    }

    /// The function with this name, declared to take `arguments` if the module does not have it yet.
    pub fn declare(
        &self,
        name: &str,
        returns: Option<BasicTypeEnum<'c>>,
        arguments: &[BasicValueEnum<'c>],
    ) -> FunctionValue<'c> {
        self.module.get_function(name).unwrap_or_else(|| {
            let types: Vec<BasicMetadataTypeEnum> = arguments.iter().map(|value| value.get_type().into()).collect();
            let void = || self.context.void_type().fn_type(&types, false);
            self.module.add_function(name, returns.map_or_else(void, |returns| returns.fn_type(&types, false)), None)
        })
    }

    /// Calls a function that returns nothing and does not throw.
    pub fn call(&self, name: &str, arguments: &[BasicValueEnum<'c>]) -> Result<(), Error> {
        self.call_declared(self.declare(name, None, arguments), arguments, "").map(drop)
    }

    /// Calls a function that does not throw, and gives its result the name `label`.
    pub fn ask(
        &self,
        name: &str,
        returns: impl BasicType<'c>,
        arguments: &[BasicValueEnum<'c>],
        label: &str,
    ) -> Result<BasicValueEnum<'c>, Error> {
        let function = self.declare(name, Some(returns.as_basic_type_enum()), arguments);
        self.call_declared(function, arguments, label)?.ok_or_else(|| Error::Llvm(format!("{name} returns nothing")))
    }

    fn call_declared(
        &self,
        function: FunctionValue<'c>,
        arguments: &[BasicValueEnum<'c>],
        label: &str,
    ) -> Result<Option<BasicValueEnum<'c>>, Error> {
        function.add_attribute(AttributeLoc::Function, self.attribute("nounwind"));
        Ok(self.builder.build_call(function, &operands(arguments), label)?.try_as_basic_value().basic())
    }

    /// The table in which the runtime looks up compared constants: their count, then the values. Null if there are none.
    pub fn constants(&self, values: &[u64]) -> PointerValue<'c> {
        if values.is_empty() {
            return self.pointer_type().const_null();
        }
        *self.tables.borrow_mut().entry(values.to_vec()).or_insert_with(|| {
            let words: Vec<_> = [values.len() as u64].iter().chain(values).map(|&value| self.word(value)).collect();
            let contents = self.context.i64_type().const_array(&words);
            // ASan puts no red zones round globals with this prefix.
            let table = self.module.add_global(contents.get_type(), None, "__sancov_gen_lazy_constants");
            table.set_initializer(&contents);
            table.set_constant(true);
            table.set_linkage(Linkage::Private);
            table.as_pointer_value()
        })
    }

    /// Asks the runtime for a number of `bits` bits, as an `i64`.
    pub fn number(&self, bits: u32, site: Site, constants: &[u64], label: &str) -> Result<BasicValueEnum<'c>, Error> {
        let arguments =
            [self.word(bits.div_ceil(8).into()).into(), self.int(site.0).into(), self.constants(constants).into()];
        self.ask("fuzzwright_lazy_number", self.context.i64_type(), &arguments, label)
    }

    /// Asks the runtime for a pointer.
    pub fn pointer(&self, site: Site, label: &str) -> Result<BasicValueEnum<'c>, Error> {
        self.ask("fuzzwright_lazy_pointer", self.pointer_type(), &[self.int(site.0).into()], label)
    }

    /// Ends the driver's call, as the runtime does for one that is about to read from NULL. Outside a call it does nothing.
    pub fn abandon(&self) -> Result<(), Error> {
        let (null, site) = (self.pointer_type().const_null().into(), self.int(Site::new(Access::Bytes, 0).0));
        self.call("fuzzwright_lazy_touch", &[null, self.word(1).into(), site.into(), null])
    }

    /// Whether a pointer is into the arena or below it.
    pub fn is_low(&self, pointer: PointerValue<'c>) -> Result<IntValue<'c>, Error> {
        let builder = &self.builder;
        let address = builder.build_ptr_to_int(pointer, self.context.i64_type(), "")?;
        Ok(builder.build_int_compare(IntPredicate::ULT, address, self.word(ARENA_END), "")?)
    }

    pub fn verify(&self) -> Result<(), Error> {
        self.module
            .verify()
            .map_err(|faults| Error::Llvm(faults.to_string().lines().take(3).collect::<Vec<_>>().join(" ")))
    }
}

pub fn operands<'c>(values: &[BasicValueEnum<'c>]) -> Vec<BasicMetadataValueEnum<'c>> {
    values.iter().map(|&value| value.into()).collect()
}
