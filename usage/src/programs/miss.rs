//! Why a recorded call is not replayed, and the count of each reason.

use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Miss {
    Changed,
    Excluded,
    GlobalState,
    UnknownObject,
    LostObject,
    Argument,
    ArrayOfStructs,
    File,
    TooLarge,
    TooLong,
    NoPlan,
    DoesNotCompile,
    Differs,
    Fails,
    Leaks,
    CleanUp,
    CutOff,
    OutOfTime,
}

impl Miss {
    /// A word for programs, and a phrase for people.
    pub fn describe(self) -> (&'static str, &'static str) {
        match self {
            Miss::Changed => ("changed", "the function's declaration has changed"),
            Miss::Excluded => ("excluded", "drivers may not call the function"),
            Miss::GlobalState => ("global-state", "it changes the library for every later input"),
            Miss::UnknownObject => ("unknown-object", "it takes an object that no public call handed out"),
            Miss::LostObject => ("lost-object", "it takes an object from a call that is not replayed"),
            Miss::Argument => ("argument", "an argument is of a form that drivers cannot build"),
            Miss::ArrayOfStructs => ("array-of-pointers", "it takes an array of things that hold pointers"),
            Miss::File => ("file", "it takes a file or a socket whose content was not recorded"),
            Miss::TooLarge => ("too-large", "its data is too large for an input"),
            Miss::TooLong => ("too-long", "it comes too late in a long program"),
            Miss::NoPlan => ("no-plan", "no call could be planned for it"),
            Miss::DoesNotCompile => ("does-not-compile", "the call does not compile"),
            Miss::Differs => ("differs", "it gives another result"),
            Miss::Fails => ("fails", "it crashes or hangs"),
            Miss::Leaks => ("leaks", "its program leaks"),
            Miss::CleanUp => ("clean-up", "its program crashes when the driver releases what is left"),
            Miss::CutOff => ("cut-off", "it follows a call that crashes, or fails where it did not"),
            Miss::OutOfTime => ("out-of-time", "the time for replaying ran out"),
        }
    }
}

/// What became of the recorded calls of public functions that succeeded.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tally {
    pub replayed: u64,
    /// By reason, then by function.
    pub missed: BTreeMap<Miss, BTreeMap<String, u64>>,
}

impl Tally {
    pub fn miss(&mut self, why: Miss, function: &str, calls: u64) {
        if calls > 0 {
            *self.missed.entry(why).or_default().entry(function.to_owned()).or_default() += calls;
        }
    }

    pub fn recorded(&self) -> u64 {
        self.replayed + self.missed.values().flat_map(BTreeMap::values).sum::<u64>()
    }
}
