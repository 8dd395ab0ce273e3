//! Checks a wrong result again, by the property that its finding keeps.

use super::Rerun;
use crate::compile::Compiler;
use crate::process::{Prober, Sandbox};
use crate::project::Driver;
use crate::workspace::files;
use crate::workspace::findings::{FindingRecord, property_path};
use anyhow::Result;
use fuzzwright_triage::results::{Evidence, PROBE, Property};
use std::collections::HashMap;

pub fn recheck(compiler: &Compiler, sandbox: &Sandbox, record: &FindingRecord) -> Result<Rerun> {
    let workspace = &compiler.project.workspace;
    let Some(property) = files::read_json::<Property>(&property_path(workspace, &record.id))? else {
        return Ok(Rerun::Unknown("the file with its property is gone".into()));
    };
    let (mut probers, mut folders) = (HashMap::new(), Vec::new());
    for name in property.drivers() {
        let Some((driver, _)) = Driver::load(workspace, name) else {
            return Ok(Rerun::Unknown(format!("the driver {name} is gone")));
        };
        let scratch = folders.push_mut(workspace.scratch()?).path();
        if let Some(unbuilt) = Rerun::unbuilt(compiler.driver(&driver, true, &scratch.join("fuzzer"))?) {
            return Ok(unbuilt);
        }
        probers.insert(name, Prober::start(sandbox, &scratch.join("fuzzer"), scratch)?);
    }
    let run = &mut |name: &str, input: &[u8]| probers.get_mut(name).map(|it| it.run(input, PROBE)).transpose();
    Ok(match property.check(&files::read(&record.input_path(workspace))?, run)? {
        Evidence::Breach(_) => Rerun::Died("its outputs still differ".into()),
        Evidence::Holds | Evidence::Refused => Rerun::Passed,
        Evidence::Silent => Rerun::Unknown("its calls now fail in another way, or give nothing to compare".into()),
    })
}
