//! Whether a function may wait for the outside world, by any path.

use super::Effects;
use super::targets::Targets;
use std::collections::BTreeSet;

const WAITS: &[&str] = &["poll", "ppoll", "select", "pselect", "epoll_wait", "epoll_pwait", "epoll_pwait2"];

impl Effects {
    pub(crate) fn may_wait(&self, symbol: &str) -> bool {
        let waits = |index: usize| WAITS.contains(&self.program.functions[index].symbol.as_str());
        if !(0..self.program.functions.len()).any(waits) {
            return false;
        }
        let targets = Targets::new(&self.program);
        let (mut pending, mut seen) = (Vec::from_iter(self.symbols.get(symbol).copied()), BTreeSet::new());
        while let Some(index) = pending.pop() {
            if waits(index) {
                return true;
            }
            let function = &self.program.functions[index];
            let callees = function.calls().flat_map(|(_, call)| targets.of(function, call));
            pending.extend(callees.map(|callee| callee as usize).filter(|callee| seen.insert(*callee)));
        }
        false
    }
}
