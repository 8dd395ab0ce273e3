//! Adds the recorder's hooks to a client: round each call into the library, in each function that may be a callback, and at
//! each variable and store.
//!
//! A function belongs to whoever wrote the file that defines it. So an inline function of the library's headers, or of a
//! source that a test includes, is called like any other and has no hooks inside.

use super::table;
use crate::instrument::ir::{self, Value};
use crate::instrument::{Error, prepare, read, write};
use inkwell::builder::{Builder, BuilderError};
use inkwell::context::Context;
use inkwell::llvm_sys::{LLVMOpcode, LLVMValueKind};
use inkwell::module::Module;
use inkwell::targets::TargetData;
use inkwell::types::BasicMetadataTypeEnum;
use inkwell::values::{BasicMetadataValueEnum, BasicValue, BasicValueEnum, FunctionValue, PointerValue};
use std::collections::{BTreeSet, HashMap};
use std::path::Path;

/// Where the headers of the system and of the compiler are.
const SYSTEM_FOLDERS: [&str; 3] = ["/usr/include", "/usr/lib", "/usr/lib64"];

const FRAME_ADDRESS: &str = "llvm.frameaddress.p0";

/// A struct with more fields than this is not returned in registers.
const RESULT_WORDS: usize = 2;

#[derive(Clone, Copy, PartialEq)]
enum Author {
    Client,
    Library,
    /// The standard library or the compiler. Such code may call the library for the client, but is no callback.
    System,
}

/// Rewrites the unoptimized module in `bitcode`. `exported` are the library's functions, and `is_library` knows its files.
pub fn hook_client(
    bitcode: &Path,
    exported: &BTreeSet<String>,
    is_library: &dyn Fn(&Path) -> bool,
) -> Result<(), Error> {
    let context = Context::create();
    let module = read(&context, bitcode)?;
    // Variables that are left in memory keep their values across `longjmp`, as they do in an unoptimized build.
    for function in prepare::definitions(&module).into_iter().filter(|function| !calls_setjmp(*function)) {
        prepare::remove(function, "optnone");
    }
    prepare::run_passes(&module, "always-inline,function(sroa)")?;
    prepare::definitions(&module).into_iter().for_each(|function| prepare::remove(function, "optnone"));
    prepare::run_passes(&module, "function(break-crit-edges)")?;

    let mut by_file = HashMap::new();
    let mut author = |function: Value| match function.function_file() {
        Some(file) => {
            *by_file.entry(file).or_insert_with_key(|(directory, name)| match Path::new(directory).join(name) {
                file if is_library(&file) => Author::Library,
                file if SYSTEM_FOLDERS.iter().any(|folder| file.starts_with(folder)) => Author::System,
                _ => Author::Client,
            })
        }
        None => Author::System,
    };
    let functions = prepare::definitions(&module);
    let authors: HashMap<Value, Author> = functions.iter().map(|&f| (Value::of(f), author(Value::of(f)))).collect();
    table::add(&module, &|function| function.is_some_and(|f| authors.get(&Value::of(f)) == Some(&Author::Library)));
    let hooks =
        Hooks { module: &module, builder: context.create_builder(), layout: table::layout(&module), authors, exported };
    functions.into_iter().try_for_each(|function| hooks.add(function))?;
    module.strip_debug_info();
    write(&module, bitcode)
}

fn body(function: FunctionValue<'_>) -> impl Iterator<Item = Value<'_>> {
    function.get_basic_block_iter().flat_map(ir::instructions)
}

fn calls_setjmp(function: FunctionValue<'_>) -> bool {
    body(function).filter_map(Value::callee).any(|(callee, _)| callee.name().ends_with("setjmp"))
}

struct Hooks<'a, 'c> {
    module: &'a Module<'c>,
    builder: Builder<'c>,
    layout: TargetData,
    /// Of the functions that are defined here.
    authors: HashMap<Value<'c>, Author>,
    exported: &'a BTreeSet<String>,
}

/// What the hooks in one function share.
#[derive(Clone, Copy)]
struct Frame<'c> {
    address: BasicValueEnum<'c>,
    /// Room for the arguments or results that a hook is to see.
    words: PointerValue<'c>,
}

type Built<T = ()> = Result<T, BuilderError>;

impl<'c> Hooks<'_, 'c> {
    fn add(&self, function: FunctionValue<'c>) -> Built {
        let (author, name) = (self.authors[&Value::of(function)], Value::of(function).name());
        let instructions: Vec<Value> = body(function).collect();
        let Some(&first) = instructions.iter().find(|at| !at.is(LLVMOpcode::LLVMAlloca)) else { return Ok(()) };
        self.before(first);
        if author == Author::Library {
            return self.hook("copy", &[table::text(self.module, &format!("?{name}")).into()]);
        }
        let is_client = author == Author::Client && !instructions.iter().any(|at| at.is_must_tail_call());
        let calls: Vec<(Value, String)> = instructions.iter().filter_map(|&at| Some((at, self.entry(at)?))).collect();
        if !is_client && calls.is_empty() {
            return Ok(());
        }
        let parameters: Vec<Value> = function.get_param_iter().map(Value::of).collect();
        let most = calls.iter().map(|(call, _)| call.arguments().count()).chain([parameters.len(), RESULT_WORDS]).max();
        let frame = self.frame(most.unwrap_or_default())?;
        let mut entered = None;
        if is_client {
            let returned =
                instructions.iter().find(|at| at.is(LLVMOpcode::LLVMRet)).and_then(|at| at.operands().next());
            let text = format!("{name}\n\n{}\n{}", letters(&parameters), result_letters(returned));
            self.spill(frame, parameters.iter().map(|value| value.as_basic()))?;
            self.hook("enter", &[table::text(self.module, &text).into(), frame.address, frame.words.into()])?;
            entered = first.as_instruction().and_then(|first| first.get_previous_instruction()).map(Value::of);
        }
        calls.iter().try_for_each(|(call, symbol)| self.surround(*call, symbol, frame))?;
        entered.map_or(Ok(()), |entered| instructions.iter().try_for_each(|&at| self.watch(at, entered, frame)))
    }

    /// The symbol of the library's function that this instruction calls. It is empty for any call through a pointer.
    fn entry(&self, instruction: Value<'c>) -> Option<String> {
        let (callee, _) = instruction.callee().filter(|_| !instruction.is_must_tail_call())?;
        match (callee.kind(), self.authors.get(&callee)) {
            (_, Some(&author)) => (author == Author::Library).then(|| callee.name()),
            (LLVMValueKind::LLVMFunctionValueKind, None) => {
                Some(callee.name()).filter(|name| self.exported.contains(name))
            }
            (LLVMValueKind::LLVMInlineAsmValueKind, _) => None,
            _ => Some(String::new()),
        }
    }

    fn frame(&self, words: usize) -> Built<Frame<'c>> {
        let context = self.module.get_context();
        let words = self.builder.build_alloca(context.i64_type().array_type(words as u32), "")?;
        Ok(Frame { address: self.ask(FRAME_ADDRESS, &[context.i32_type().const_zero().into()])?, words })
    }

    fn surround(&self, call: Value<'c>, symbol: &str, frame: Frame<'c>) -> Built {
        let (Some((callee, signature)), Some(next)) = (call.callee(), call.following()) else { return Ok(()) };
        let Some(callee) = callee.as_basic() else { return Ok(()) };
        let arguments: Vec<Value> = call.arguments().collect();
        let mut types = letters(&arguments);
        if let Some(index) = signature.variadic_from().filter(|&index| index <= types.len()) {
            types.insert(index, '.');
        }
        let file = call.file().map(|(_, name)| name.rsplit('/').next().unwrap_or_default().replace('\n', " "));
        let place = file.zip(call.line()).map(|(file, line)| format!("{file}:{line}")).unwrap_or_default();
        let result = Some(call).filter(|call| !call.is_void());
        let text = table::text(self.module, &format!("{symbol}\n{place}\n{types}\n{}", result_letters(result)));
        self.before(call);
        self.spill(frame, arguments.iter().map(|value| value.as_basic()))?;
        let stack = self.ask("llvm.stacksave.p0", &[])?;
        self.hook("call", &[text.into(), callee, stack, frame.address, frame.words.into()])?;
        self.before(next);
        self.spill_result(frame, result)?;
        self.hook("returned", &[frame.address, frame.words.into()])
    }

    /// Adds whatever hook one instruction of the client's own needs, other than for a call into the library. `entered` is
    /// the hook that starts the function.
    fn watch(&self, at: Value<'c>, entered: Value<'c>, frame: Frame<'c>) -> Built {
        match at.opcode() {
            Some(LLVMOpcode::LLVMAlloca) => self.variable(at, entered),
            Some(LLVMOpcode::LLVMStore) => self.stores(at, at.operands().skip(1)),
            Some(LLVMOpcode::LLVMRet) => {
                self.before(at);
                self.spill_result(frame, at.operands().next())?;
                self.hook("leave", &[frame.address, frame.words.into()])
            }
            Some(LLVMOpcode::LLVMLandingPad) => {
                at.following().into_iter().for_each(|next| self.before(next));
                self.hook("unwind", &[frame.address])
            }
            _ => match at.callee().filter(|(callee, _)| !self.authors.contains_key(callee) && self.entry(at).is_none())
            {
                Some((callee, _)) if callee.name().starts_with("llvm.mem") => self.stores(at, at.arguments().take(1)),
                Some((callee, _)) if !callee.name().starts_with("llvm.") => self.stores(at, at.arguments()),
                _ => Ok(()),
            },
        }
    }

    fn stores(&self, at: Value<'c>, operands: impl Iterator<Item = Value<'c>>) -> Built {
        self.before(at);
        for operand in operands {
            let step = |value: &Value<'c>| value.operands().next().filter(|_| value.is(LLVMOpcode::LLVMGetElementPtr));
            let base = std::iter::successors(Some(operand), step).last().unwrap_or(operand);
            let may_be_heap = base.kind() == LLVMValueKind::LLVMArgumentValueKind
                || base.opcode().is_some_and(|opcode| opcode != LLVMOpcode::LLVMAlloca);
            if let Some(pointer) = operand.as_basic().filter(|value| value.is_pointer_value() && may_be_heap) {
                self.hook("store", &[pointer])?;
            }
        }
        Ok(())
    }

    /// A variable gets a spare byte, so that a pointer to its end is not one to its neighbour.
    fn variable(&self, alloca: Value<'c>, entered: Value<'c>) -> Built {
        let is_at_top =
            alloca.following().is_some_and(|next| next.callee().is_some_and(|(f, _)| f.name() == FRAME_ADDRESS));
        let next = if is_at_top { entered } else { alloca }.following();
        let (Some(instruction), Some(next)) = (alloca.as_instruction(), next) else { return Ok(()) };
        let count = alloca.operands().next().and_then(Value::as_integer);
        let (Ok(element), Some(count)) = (instruction.get_allocated_type(), count) else { return Ok(()) };
        let context = self.module.get_context();
        let (word, byte) = (context.i64_type(), context.i8_type());
        self.before(alloca);
        let count = self.builder.build_int_z_extend_or_bit_cast(count, word, "")?;
        let size = self.builder.build_int_mul(count, word.const_int(self.layout.get_abi_size(&element), false), "")?;
        let padded = self.builder.build_array_alloca(
            byte,
            self.builder.build_int_add(size, word.const_int(1, false), "")?,
            "",
        )?;
        if let Some((new, alignment)) = padded.as_instruction_value().zip(instruction.get_alignment().ok()) {
            new.set_alignment(alignment).expect("an alloca takes the alignment of another");
        }
        alloca.replace_with(padded);
        instruction.set_operand(0, word.const_zero());
        self.before(next);
        self.hook("variable", &[padded.into(), size.into()])
    }

    fn spill_result(&self, frame: Frame<'c>, result: Option<Value<'c>>) -> Built {
        match result.and_then(Value::as_basic) {
            Some(BasicValueEnum::StructValue(fields)) => {
                let count = fields.get_type().count_fields().min(RESULT_WORDS as u32);
                let fields = (0..count).map(|index| self.builder.build_extract_value(fields, index, "").map(Some));
                self.spill(frame, fields.collect::<Built<Vec<_>>>()?.into_iter())
            }
            single => self.spill(frame, [single].into_iter()),
        }
    }

    /// Stores values in the frame's words, each widened to 64 bits.
    fn spill(&self, frame: Frame<'c>, values: impl Iterator<Item = Option<BasicValueEnum<'c>>>) -> Built {
        let context = self.module.get_context();
        let (builder, word) = (&self.builder, context.i64_type());
        let room = context.struct_type(&vec![word.into(); values.size_hint().0.max(1)], false);
        for (index, value) in (0..).zip(values) {
            let Some(value) = value else { continue };
            let wide: BasicValueEnum = match (letter(Some(value.get_type())), value) {
                ('?', _) => continue,
                (kind, BasicValueEnum::IntValue(number)) => {
                    builder.build_int_cast_sign_flag(number, word, kind != '1', "")?.into()
                }
                (_, BasicValueEnum::FloatValue(number)) => {
                    builder.build_float_cast(number, context.f64_type(), "")?.into()
                }
                _ => value,
            };
            builder.build_store(builder.build_struct_gep(room, frame.words, index, "")?, wide)?;
        }
        Ok(())
    }

    fn before(&self, at: Value<'c>) {
        at.as_instruction().iter().for_each(|instruction| self.builder.position_before(instruction));
    }

    fn hook(&self, name: &str, arguments: &[BasicValueEnum<'c>]) -> Built {
        let signature = self.module.get_context().void_type().fn_type(&types(arguments), false);
        self.call(&format!("fuzzwright_record_{name}"), signature, arguments).map(drop)
    }

    /// Calls an intrinsic that returns a pointer.
    fn ask(&self, name: &str, arguments: &[BasicValueEnum<'c>]) -> Built<BasicValueEnum<'c>> {
        let signature = self.module.get_context().ptr_type(Default::default()).fn_type(&types(arguments), false);
        Ok(self.call(name, signature, arguments)?.expect("it returns a pointer"))
    }

    fn call(
        &self,
        name: &str,
        signature: inkwell::types::FunctionType<'c>,
        arguments: &[BasicValueEnum<'c>],
    ) -> Built<Option<BasicValueEnum<'c>>> {
        let function =
            self.module.get_function(name).unwrap_or_else(|| self.module.add_function(name, signature, None));
        let arguments: Vec<BasicMetadataValueEnum> = arguments.iter().map(|&value| value.into()).collect();
        Ok(self.builder.build_call(function, &arguments, "")?.try_as_basic_value().basic())
    }
}

fn types<'c>(values: &[BasicValueEnum<'c>]) -> Vec<BasicMetadataTypeEnum<'c>> {
    values.iter().map(|value| value.get_type().into()).collect()
}

/// How the recorder is told a type.
fn letter(ty: Option<inkwell::types::BasicTypeEnum<'_>>) -> char {
    use inkwell::types::BasicTypeEnum::{FloatType, IntType, PointerType};
    match ty {
        Some(IntType(int)) => match int.get_bit_width() {
            1 => '1',
            2..=8 => 'b',
            9..=16 => 'h',
            17..=32 => 'i',
            33..=64 => 'l',
            _ => '?',
        },
        Some(FloatType(float)) if float == float.get_context().f32_type() => 'f',
        Some(FloatType(float)) if float == float.get_context().f64_type() => 'd',
        Some(PointerType(_)) => 'p',
        _ => '?',
    }
}

fn letters(values: &[Value<'_>]) -> String {
    values.iter().map(|value| letter(value.as_basic().map(|value| value.get_type()))).collect()
}

fn result_letters(result: Option<Value<'_>>) -> String {
    match result.and_then(Value::as_basic) {
        Some(BasicValueEnum::StructValue(fields)) => {
            fields.get_type().get_field_types_iter().take(RESULT_WORDS).map(|field| letter(Some(field))).collect()
        }
        _ => letters(result.as_slice()),
    }
}
