//! A module reduced to the operations that move or test values, as plain data.

use fuzzwright_model::contract::Op;

#[derive(Default)]
pub struct Program {
    pub functions: Vec<Function>,
    pub globals: Vec<Global>,
    /// Other symbols for functions.
    pub aliases: Vec<(String, u32)>,
}

#[derive(Default)]
pub struct Function {
    pub symbol: String,
    /// Equal for functions of the same IR type.
    pub signature: usize,
    pub params: u32,
    /// The first argument is room for the result.
    pub returns_in_memory: bool,
    pub never_returns: bool,
    /// In reverse post-order, without those that cannot be reached. Empty if the body is elsewhere.
    pub blocks: Vec<Block>,
    pub code: Vec<Instruction>,
}

pub struct Block {
    pub code: std::ops::Range<usize>,
    pub successors: Vec<usize>,
}

#[derive(Default)]
pub struct Global {
    pub name: String,
    pub constant: bool,
    /// The contents of a string literal, without its terminator.
    pub text: Option<Vec<u8>>,
    pub entries: Vec<TableEntry>,
    /// The initial value is not all zero.
    pub initialized: bool,
}

/// A function's address in a global's initial value.
pub struct TableEntry {
    pub offset: i32,
    /// The offset in the innermost struct, or from a virtual table's address point.
    pub member: i32,
    pub function: u32,
    /// The first number in the innermost struct, by which a table's rows are often looked up.
    pub key: Option<i64>,
    /// The struct types of that struct's name, as [`StructMember::record`] numbers them.
    pub records: Vec<u32>,
}

/// A member of a struct type, whichever object it is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StructMember {
    /// The outermost struct named by the access.
    pub outer: u32,
    /// The innermost struct, to which `offset` is relative.
    pub record: u32,
    pub offset: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    Arg(u32),
    Result(u32),
    /// NULL is zero.
    Int(i64),
    Global(u32, i32),
    Function(u32),
    Unknown,
}

impl Value {
    pub fn constant(self) -> Option<i64> {
        if let Value::Int(constant) = self { Some(constant) } else { None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    Int,
    Float,
    Pointer,
    Other,
}

#[derive(Clone, Copy)]
pub struct MemoryAccess {
    pub address: Value,
    pub bytes: u32,
    pub class: Class,
    pub member: Option<StructMember>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Sub,
    Mul,
    Div,
    Remainder,
    ShiftLeft,
    ShiftRight,
    And,
    Or,
    Xor,
}

#[derive(Clone, Copy)]
pub struct Comparison {
    pub op: Op,
    pub unsigned: bool,
    pub pointers: bool,
    pub left: Value,
    pub right: Value,
}

pub struct CallSite {
    pub callee: Value,
    pub signature: usize,
    pub args: Vec<Value>,
    /// It takes a size last, and returns a pointer.
    pub like_allocator: bool,
    pub returns: Class,
}

pub enum Instruction {
    Local,
    Load(MemoryAccess),
    Store(MemoryAccess, Value),
    /// An atomic addition of a constant.
    Adjust(MemoryAccess, i64),
    /// `base + offset`, plus each index times its stride.
    Address {
        base: Value,
        offset: i64,
        indices: Vec<(Value, u32)>,
    },
    Cast {
        value: Value,
        sign_extends: bool,
    },
    /// The low bit of a value, as a condition.
    LowBit(Value),
    Binary(Arithmetic, Value, Value),
    Compare(Comparison),
    /// Each value with the block that it comes from.
    Phi(Vec<(Value, usize)>, Class),
    Select {
        condition: Value,
        yes: Value,
        no: Value,
    },
    Call(CallSite),
    Return(Value),
    /// Goes to the block's first successor if the condition holds.
    Branch(Value),
    /// The block's first successor is the default, and the rest follow the cases.
    Switch(Value, Vec<i64>),
    Other,
}

impl Function {
    /// The instruction that computes `value`.
    pub fn definition(&self, value: Value) -> Option<&Instruction> {
        match value {
            Value::Result(index) => self.code.get(index as usize),
            _ => None,
        }
    }

    /// `value` without the casts around it.
    pub fn uncast(&self, mut value: Value) -> Value {
        while let Some(Instruction::Cast { value: inner, .. }) = self.definition(value) {
            value = *inner;
        }
        value
    }

    /// What an address is computed from, and the constant part of its offset from that.
    pub fn base(&self, mut address: Value) -> (Value, i64) {
        let mut total = 0i64;
        while let Some(Instruction::Address { base, offset, .. }) = self.definition(self.uncast(address)) {
            (address, total) = (*base, total.wrapping_add(*offset));
        }
        (self.uncast(address), total)
    }

    pub fn terminator(&self, block: usize) -> &Instruction {
        &self.code[self.blocks[block].code.end - 1]
    }

    pub fn calls(&self) -> impl Iterator<Item = (usize, &CallSite)> {
        self.code.iter().enumerate().filter_map(|(index, instruction)| match instruction {
            Instruction::Call(call) => Some((index, call)),
            _ => None,
        })
    }

    /// The comparisons that are known to hold when `condition` is `truth`.
    pub fn implied(&self, condition: Value, truth: bool) -> Vec<Comparison> {
        let mut found = Vec::new();
        self.gather(condition, Some(truth), 0, &mut found);
        found
    }

    /// Every comparison that `condition` is made of.
    pub fn comparisons(&self, condition: Value) -> Vec<Comparison> {
        let mut found = Vec::new();
        self.gather(condition, None, 0, &mut found);
        found
    }

    fn gather(&self, condition: Value, truth: Option<bool>, depth: u32, found: &mut Vec<Comparison>) {
        let (conjunction, left, right) = match self.definition(condition) {
            _ if depth > 6 => return,
            Some(Instruction::Compare(comparison)) => {
                let op = if truth == Some(false) { comparison.op.negated() } else { comparison.op };
                return found.push(Comparison { op, ..*comparison });
            }
            Some(Instruction::Binary(Arithmetic::Xor, inner, Value::Int(1))) => {
                return self.gather(*inner, truth.map(|truth| !truth), depth + 1, found);
            }
            Some(Instruction::Binary(Arithmetic::And, left, right))
            | Some(Instruction::Select { condition: left, yes: right, no: Value::Int(0) }) => (true, *left, *right),
            Some(Instruction::Binary(Arithmetic::Or, left, right))
            | Some(Instruction::Select { condition: left, yes: Value::Int(1), no: right }) => (false, *left, *right),
            _ => {
                let op = if truth == Some(false) { Op::Eq } else { Op::Ne };
                let (left, right) = (condition, Value::Int(0));
                return found.push(Comparison { op, unsigned: true, pointers: false, left, right });
            }
        };
        if truth.is_none_or(|truth| truth == conjunction) {
            self.gather(left, truth, depth + 1, found);
            self.gather(right, truth, depth + 1, found);
        }
    }
}
