//! Picks out the inputs that make the library name a file, a command or a host, for the campaign to look into.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::notes;

/// How many names are kept from one input, and how many different ones are passed on for each sort of call.
const MAX_NAMES: usize = 16;
const MAX_REPORTED: usize = 3;
/// A name whose last so many bytes are in the input probably came from it.
const ECHO: usize = 3;

struct Named {
    reach: u32,
    call_key: u32,
    name: Vec<u8>,
}

static NAMED: Mutex<Vec<Named>> = Mutex::new(Vec::new());
static ANY: AtomicBool = AtomicBool::new(false);

pub fn note(reach: u32, name: &[u8]) {
    if let Some(mut named) = NAMED.try_lock().ok().filter(|named| named.len() < MAX_NAMES) {
        named.push(Named { reach, call_key: notes::call_key(), name: name.to_vec() });
        ANY.store(true, Relaxed);
    }
}

/// The names that have been passed on. Those that echo the input have their own room, which fixed names cannot fill.
#[derive(Default)]
pub struct Reported(BTreeMap<(u32, u32, bool), BTreeSet<Vec<u8>>>);

impl Reported {
    /// Whether the input that has just run named something new.
    pub fn is_news(&mut self, input: &[u8]) -> bool {
        if !ANY.load(Relaxed) {
            return false;
        }
        ANY.store(false, Relaxed);
        let named = NAMED.try_lock().map(|mut named| std::mem::take(&mut *named)).unwrap_or_default();
        let mut news = false;
        for Named { reach, call_key, name } in named {
            let echoes = name.last_chunk::<ECHO>().is_some_and(|end| input.array_windows().any(|bytes| bytes == end));
            let names = self.0.entry((reach, call_key, echoes)).or_default();
            news |= names.len() < MAX_REPORTED && names.insert(name);
        }
        news
    }
}
