//! Reads the log that a twin wrote.
//!
//! A test with a wild pointer can write over its own log. Reading stops at the first record that makes no sense.

use fuzzwright_model::usage::*;
use fuzzwright_recorder::log::{PAGE, header, tag, through, value};
use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::Path;

/// More than the recorder ever nests.
const MAX_NESTING: usize = 16;

#[derive(Default)]
pub struct Log {
    pub run: Run,
    pub bytes: Vec<Vec<u8>>,
    pub dropped: Dropped,
    pub marks: Vec<u8>,
    /// The library's functions that ran in a copy of the client's.
    pub copies: BTreeSet<String>,
}

/// `None` if there is no such file, or it is no log.
pub fn read(path: &Path, marks: usize) -> Option<Log> {
    let mut file = std::fs::File::open(path).ok().filter(|_| path.extension() == Some("log".as_ref()))?;
    let (mut head, mut records) = (Vec::new(), Vec::new());
    drop(file.by_ref().take((PAGE + marks) as u64).read_to_end(&mut head));
    let word = |index: usize| head.as_chunks().0.get(index).copied().map_or(0, u64::from_le_bytes);
    drop(file.take(word(header::LENGTH)).read_to_end(&mut records));

    let mut reader = Reader { rest: &records, log: Log::default(), open: BTreeMap::new() };
    while reader.record().is_some() {}
    while let Some(&thread) = reader.open.keys().next() {
        if reader.close(thread).is_none() {
            reader.open.remove(&thread);
        }
    }
    let dropped = Dropped { repeated: word(header::REPEATED), over_limit: word(header::OVER_LIMIT), similar: 0 };
    Some(Log { dropped, marks: head.get(PAGE..).unwrap_or_default().into(), ..reader.log })
}

struct Reader<'a> {
    rest: &'a [u8],
    log: Log,
    /// For each thread, where its outermost call goes among the events, and the calls and callbacks that have not ended.
    open: BTreeMap<u64, (usize, Vec<Call>)>,
}

impl<'a> Reader<'a> {
    fn record(&mut self) -> Option<()> {
        match self.number()? {
            tag::START => {
                self.log.run.is_harness = self.flag()?;
                let mut words = self.list(Self::text)?.into_iter();
                self.log.run.program = words.next()?.rsplit('/').next()?.into();
                self.log.run.arguments = words.collect();
            }
            tag::BYTES => {
                let bytes = self.string()?.into();
                self.log.bytes.push(bytes);
            }
            tag::BLOCK => self.block()?,
            tag::BEGIN => self.begin()?,
            tag::SNAPSHOT => self.snapshot()?,
            tag::FILE => self.file()?,
            tag::FREE => self.free()?,
            tag::END => self.end()?,
            tag::COPY => {
                let symbol = self.text()?;
                self.log.copies.insert(symbol);
            }
            _ => return None,
        }
        Some(())
    }

    fn block(&mut self) -> Option<()> {
        use Storage::*;
        let (owner, storage) = (self.owner()?, self.one_of([Heap, Stack, Global, Constant, Stream, Unknown])?);
        let (size, symbol) = (self.optional()?, Some(self.text()?).filter(|symbol| !symbol.is_empty()));
        let found_at = match (self.optional()?, self.number()?) {
            (Some(block), offset) => Some(Place { block: self.block_id(block)?, offset }),
            (None, _) => None,
        };
        self.log.run.blocks.push(Block { owner, storage, size, symbol, found_at });
        Some(())
    }

    fn begin(&mut self) -> Option<()> {
        let thread = self.number()?;
        let call = Call {
            thread: thread as u32,
            symbol: self.text()?,
            site: self.text()?,
            indirect: self.flag()?,
            variadic_from: self.optional()?.map(|index| index as u32),
            skipped: self.number()?,
            args: self.list(Self::value)?,
            ..Call::default()
        };
        let events = &mut self.log.run.events;
        let (place, stack) = self.open.entry(thread).or_default();
        if stack.len() == MAX_NESTING || call.variadic_from.is_some_and(|index| index as usize > call.args.len()) {
            return None;
        }
        if stack.is_empty() {
            *place = events.len();
            events.push(Event::Call(Box::default()));
        }
        stack.push(call);
        Some(())
    }

    fn snapshot(&mut self) -> Option<()> {
        let (thread, is_after, block) = (self.number()?, self.flag()?, self.number()?);
        let (block, start, bytes) = (self.block_id(block)?, self.number()?, self.number()?);
        let pointers = self.list(|reader| Some((reader.number()?, reader.value()?)))?;
        let written = self.list(|reader| Some(reader.number()?..reader.number()?))?;
        let snapshot = Snapshot { block, start, bytes: self.bytes_id(bytes)?, pointers, written };
        if !snapshot.fits(self.log.bytes[bytes as usize].len()) {
            return None;
        }
        let call = self.top(thread)?;
        if is_after { &mut call.after } else { &mut call.before }.push(snapshot);
        Some(())
    }

    fn file(&mut self) -> Option<()> {
        let (thread, how, index, path) = (self.number()?, self.number()?, self.number()?, self.text()?);
        let bytes = match self.optional()? {
            Some(number) => Some(self.bytes_id(number)?),
            None => None,
        };
        let (file, position) = (File { path, bytes, readable: self.flag()?, writable: self.flag()? }, self.number()?);
        let through = match how {
            through::CLIENT => {
                self.log.run.files.push(file);
                return Some(());
            }
            through::OPENED => Through::Opened,
            through::STREAM => Through::Stream(self.block_id(index)?),
            through::DESCRIPTOR if index < self.top(thread)?.args.len() as u64 => Through::Descriptor(index as u32),
            _ => return None,
        };
        self.top(thread)?.files.push(FileUse { file, through, position });
        Some(())
    }

    fn free(&mut self) -> Option<()> {
        let (thread, block) = (self.number()?, self.number()?);
        let block = self.block_id(block)?;
        let stack = &mut self.open.entry(thread).or_default().1;
        stack.iter_mut().step_by(2).for_each(|call| call.freed.push(block));
        match stack.len() {
            0 => self.log.run.events.push(Event::Free(block)),
            depth if depth % 2 == 0 => stack[depth - 1].events.push(Event::Free(block)),
            _ => {}
        }
        Some(())
    }

    fn end(&mut self) -> Option<()> {
        let thread = self.number()?;
        let end = match self.optional()? {
            Some(count) => End::Returned((0..count).map(|_| self.value()).collect::<Option<_>>()?),
            None => End::Unwound,
        };
        let (omitted, new_edges) = (self.number()?, self.number()? as u32);
        let call = self.top(thread)?;
        (call.end, call.omitted, call.new_edges) = (end, omitted, new_edges);
        self.close(thread)
    }

    /// Puts a thread's innermost call or callback in its place.
    fn close(&mut self, thread: u64) -> Option<()> {
        let (place, stack) = self.open.get_mut(&thread)?;
        let call = stack.pop()?;
        let is_callback = stack.len() % 2 == 1;
        match stack.last_mut() {
            Some(outer) if is_callback => outer.callbacks.push(call),
            Some(outer) => outer.events.push(Event::Call(call.into())),
            None => self.log.run.events[*place] = Event::Call(call.into()),
        }
        Some(())
    }

    fn top(&mut self, thread: u64) -> Option<&mut Call> {
        self.open.get_mut(&thread)?.1.last_mut()
    }

    fn value(&mut self) -> Option<Value> {
        Some(match self.number()? {
            value::INT => Value::Int { bits: self.number()? as u8, value: self.number()? as i64 },
            value::FLOAT => Value::Float { bits: self.number()? as u8, value: self.number()? },
            value::NULL => Value::Null,
            value::POINTER => {
                let (block, offset) = (self.number()?, self.number()?);
                Value::Pointer(Place { block: self.block_id(block)?, offset })
            }
            value::FUNCTION => Value::Function { owner: self.owner()?, symbol: self.text()? },
            value::WILD => Value::Wild(self.number()?),
            value::OTHER => Value::Other,
            _ => return None,
        })
    }

    fn block_id(&self, number: u64) -> Option<BlockId> {
        (number < self.log.run.blocks.len() as u64).then_some(BlockId(number as u32))
    }

    fn bytes_id(&self, number: u64) -> Option<BytesId> {
        (number < self.log.bytes.len() as u64).then_some(BytesId(number as u32))
    }

    fn owner(&mut self) -> Option<Owner> {
        self.one_of([Owner::Client, Owner::Library, Owner::Unknown])
    }

    fn flag(&mut self) -> Option<bool> {
        self.one_of([false, true])
    }

    fn one_of<T: Copy, const N: usize>(&mut self, choices: [T; N]) -> Option<T> {
        choices.get(self.number()? as usize).copied()
    }

    fn list<T>(&mut self, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.number()?).map(|_| item(self)).collect()
    }

    fn text(&mut self) -> Option<String> {
        self.string().map(|bytes| String::from_utf8_lossy(bytes).into())
    }

    fn string(&mut self) -> Option<&'a [u8]> {
        let length = self.number()? as usize;
        self.rest.split_off(..length)
    }

    fn optional(&mut self) -> Option<Option<u64>> {
        self.number().map(|number| number.checked_sub(1))
    }

    fn number(&mut self) -> Option<u64> {
        let (mut number, mut shift) = (0, 0);
        while shift < 64 {
            let byte = *self.rest.split_off_first()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
            shift += 7;
        }
        None
    }
}
