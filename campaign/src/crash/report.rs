//! Parses reports.

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SanitizerReport {
    pub kind: String,
    pub address: Option<u64>,
    pub write: bool,
    pub access_size: Option<u64>,
    pub region: Option<Region>,
    pub stack: Vec<u64>,
    pub freed_by: Vec<u64>,
    pub allocated_by: Vec<u64>,
    pub assertion: Option<String>,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    pub start: u64,
    pub size: u64,
    pub place: Place,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    Heap,
    Stack,
    Global(String),
}

impl SanitizerReport {
    /// The first report in the standard error of `binary`.
    pub fn parse(_log: &str, _binary: &std::path::Path) -> Option<Self> {
        None
    }
}
