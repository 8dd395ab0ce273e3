//! What a mutator must know about a driver: its calls and their arguments, with nothing of the plan behind them.

use crate::input::Layout;

/// A kind of object. The numbers mean something within one schema only.
pub type ObjectKind = u16;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schema {
    pub layout: Layout,
    /// An entry driver makes these calls in this order, whatever the order in its trailer, and reads only the first
    /// record with each key.
    pub calls: Vec<CallShape>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CallShape {
    pub key: u32,
    /// A missing argument takes its default, so a bare key is a whole call.
    pub args: Vec<ArgShape>,
    /// An entry driver makes an optional call only if the trailer has it, and any other call regardless.
    pub optional: bool,
    /// Every kind that the call's products can be passed as.
    pub makes: Vec<ObjectKind>,
    /// Whether the caller owns what the call makes. Borrowed products are often null.
    pub makes_owned: bool,
    /// The call is skipped unless one of these succeeded earlier on its first object.
    pub after: Vec<u32>,
    /// How much code the call can reach, in basic blocks.
    pub reach: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ArgShape {
    pub key: u16,
    pub form: ArgForm,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ArgForm {
    /// Read with [`crate::input::number`]. The driver folds a value outside the range into it.
    Number { min: i64, max: i64, default: i64, interesting: Vec<i64> },
    /// A number that should be one of these.
    Choice(Vec<i64>),
    /// A number made of these, or-ed together.
    Flags(Vec<i64>),
    /// The eight bytes of a `double`.
    Float,
    /// Bytes or text. A `document` is what the call parses or processes, and is worth sharing between drivers. In an
    /// entry driver, a missing `document` argument is the input's own document.
    Bytes { text: bool, document: bool },
    /// Picks among the live objects of a kind: 0 is the newest, and larger numbers wrap round. [`NO_OBJECT`] asks for
    /// NULL if it is `nullable`. The call is skipped if there is none and it is not. `consumed` objects must be owned,
    /// and are gone afterwards.
    Object { kind: ObjectKind, nullable: bool, consumed: bool },
}

/// The `reach` of every call in a schema that [`Schema::is_scripted`]. Such calls are never chosen, so they need no other.
pub const SCRIPTED: u32 = u32::MAX;

/// The pick that asks for NULL.
pub const NO_OBJECT: i64 = 255;

/// Starts an encoded schema, and changes with its format.
const MARK: &[u8; 4] = b"FWS1";

impl Schema {
    /// Whether it is that of a sequence driver whose inputs must keep their calls, so that only their arguments may change.
    pub fn is_scripted(&self) -> bool {
        self.layout == Layout::Sequence
            && !self.calls.is_empty()
            && self.calls.iter().all(|call| call.reach == SCRIPTED)
    }

    /// The form in which a campaign hands the schema to a driver.
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Writer(MARK.to_vec());
        out.number(match self.layout {
            Layout::Entry => 0,
            Layout::Sequence => 1,
            Layout::Raw => 2,
        });
        out.list(&self.calls, Writer::call);
        out.0
    }

    /// `None` unless the bytes are exactly what [`Self::encode`] writes.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let mut reader = Reader(bytes.strip_prefix(MARK)?);
        let layout = match reader.number::<u8>()? {
            0 => Layout::Entry,
            1 => Layout::Sequence,
            2 => Layout::Raw,
            _ => return None,
        };
        let calls = reader.list(Reader::call)?;
        reader.0.is_empty().then_some(Self { layout, calls })
    }
}

impl CallShape {
    /// The keys of the arguments that are documents.
    pub fn documents(&self) -> impl Iterator<Item = u16> + Clone {
        self.args.iter().filter(|arg| matches!(arg.form, ArgForm::Bytes { document: true, .. })).map(|arg| arg.key)
    }

    /// The arguments that are objects.
    pub fn objects(&self) -> impl Iterator<Item = ObjectArg> + Clone {
        self.args.iter().filter_map(|arg| match arg.form {
            ArgForm::Object { kind, nullable, consumed } => Some(ObjectArg { key: arg.key, kind, nullable, consumed }),
            _ => None,
        })
    }
}

/// An argument whose form is [`ArgForm::Object`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ObjectArg {
    pub key: u16,
    pub kind: ObjectKind,
    pub nullable: bool,
    pub consumed: bool,
}

/// Writes every value as eight bytes, and a list as its length and then its items.
struct Writer(Vec<u8>);

impl Writer {
    fn number(&mut self, value: impl Into<i64>) {
        self.0.extend_from_slice(&value.into().to_le_bytes());
    }

    fn numbers<T: Copy + Into<i64>>(&mut self, values: &[T]) {
        self.list(values, |out, &value| out.number(value));
    }

    fn list<T>(&mut self, items: &[T], write: impl Fn(&mut Self, &T)) {
        self.number(items.len() as i64);
        items.iter().for_each(|item| write(self, item));
    }

    fn call(&mut self, call: &CallShape) {
        self.number(call.key);
        self.list(&call.args, Self::arg);
        self.number(call.optional);
        self.numbers(&call.makes);
        self.number(call.makes_owned);
        self.numbers(&call.after);
        self.number(call.reach);
    }

    fn arg(&mut self, arg: &ArgShape) {
        let (tag, scalars, list): (u8, &[i64], &[i64]) = match &arg.form {
            ArgForm::Number { min, max, default, interesting } => (0, &[*min, *max, *default], interesting),
            ArgForm::Choice(values) => (1, &[], values),
            ArgForm::Flags(values) => (2, &[], values),
            ArgForm::Float => (3, &[], &[]),
            ArgForm::Bytes { text, document } => (4, &[i64::from(*text), i64::from(*document)], &[]),
            ArgForm::Object { kind, nullable, consumed } => {
                (5, &[i64::from(*kind), i64::from(*nullable), i64::from(*consumed)], &[])
            }
        };
        self.number(arg.key);
        self.number(tag);
        self.numbers(list);
        scalars.iter().for_each(|&value| self.number(value));
    }
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn number<T: TryFrom<i64>>(&mut self) -> Option<T> {
        let (word, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        T::try_from(i64::from_le_bytes(*word)).ok()
    }

    fn flag(&mut self) -> Option<bool> {
        self.number::<u8>().filter(|&value| value < 2).map(|value| value == 1)
    }

    fn list<T>(&mut self, read: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.number::<usize>()?).map(|_| read(self)).collect()
    }

    fn call(&mut self) -> Option<CallShape> {
        Some(CallShape {
            key: self.number()?,
            args: self.list(Self::arg)?,
            optional: self.flag()?,
            makes: self.list(Self::number)?,
            makes_owned: self.flag()?,
            after: self.list(Self::number)?,
            reach: self.number()?,
        })
    }

    fn arg(&mut self) -> Option<ArgShape> {
        let (key, tag, list) = (self.number()?, self.number::<u8>()?, self.list(Self::number)?);
        let form = match tag {
            0 => {
                ArgForm::Number { min: self.number()?, max: self.number()?, default: self.number()?, interesting: list }
            }
            1 => ArgForm::Choice(list),
            2 => ArgForm::Flags(list),
            3 => ArgForm::Float,
            4 => ArgForm::Bytes { text: self.flag()?, document: self.flag()? },
            5 => ArgForm::Object { kind: self.number()?, nullable: self.flag()?, consumed: self.flag()? },
            _ => return None,
        };
        Some(ArgShape { key, form })
    }
}

/// The name under which it was released.
#[doc(hidden)]
pub use self::ObjectKind as Kind;
