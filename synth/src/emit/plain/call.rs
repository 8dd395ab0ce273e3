//! The call itself, in as few lines as its results allow.

use super::{DONE, Stakes, Teller};
use crate::emit::args::grouped;
use crate::emit::callbacks;
use crate::emit::writer::{Writer, declare, identifiers};
use crate::plan::*;

impl Teller<'_, '_> {
    pub(super) fn invoke(&mut self) {
        let (call, step, slots) = (self.told.call, self.told.step, self.program.slots);
        if let Callee::Subclass(subclass) = &call.callee {
            callbacks::subclass(&mut self.w, subclass);
        }
        self.let_go(Handover::Always).iter().for_each(|statement| self.w.line(statement));
        self.arm();
        let failing = self.told.operands.number(fuzzwright_wire::input::arg_key(FAILING)).filter(|count| *count != 0);
        failing.iter().for_each(|count| self.w.line(format!("fw_failing = {count};")));
        let result = self.scope.names.clone().fresh("result");
        self.scope.values.insert(RESULT, result.clone());
        let (failure, leftovers) = (self.scope.failure(&result), self.scope.after_failure(&[]));
        let (head, args, tail) = self.scope.call_parts();

        let mut settling = Writer::default();
        self.scope.open_holders();
        self.scope.restore_jumps(&mut settling);
        self.let_go(Handover::OnSuccess).iter().for_each(|statement| settling.line(statement));
        self.scope.release_data(&mut settling);
        let settling = settling.finish();
        let slot = step.makes.get(RESULT).filter(|slot| slots.is_needed(**slot)).map(|slot| slots.name(*slot));
        let mut keeping = Writer::default();
        for (name, slot) in step.makes.iter().filter(|(name, slot)| *name != RESULT && slots.is_needed(**slot)) {
            keeping.line(format!("{} = {};", slots.name(*slot), self.scope.value(name)));
        }
        match self.scope.rejection() {
            Some((rejected, _)) if self.told.heeds_inspection => keeping.line(format!("if ({rejected}) {DONE}")),
            Some((rejected, _)) => keeping.line(format!("(void)({rejected});")),
            None => {}
        }
        let keeping = keeping.finish();

        // Nothing depends on how a call went if the program would go on in the same place.
        let goes_on = self.told.is_last || self.exit != DONE;
        let is_alone = goes_on && settling.is_empty() && keeping.is_empty() && leftovers.is_empty();
        let null = format!("!{result}");
        let finished =
            call.repeats.as_ref().map(|test| format!("{result} {} {}", test.op.negated().symbol(), test.value));
        let failure = failure.filter(|failure| match &finished {
            Some(finished) => !is_alone || slot.is_some() || failure != finished,
            None => !is_alone || (slot.is_some() && *failure != null),
        });
        let is_named = identifiers(&settling).chain(identifiers(&keeping)).any(|word| word == result);
        let test = call.fails.as_ref().map(|test| format!(" {} {}", test.op.symbol(), test.value));
        let (assigned, exit) = (slot.map_or_else(String::new, |slot| format!("{slot} = ")), &self.exit);
        let one_line = match (&failure, &test) {
            _ if is_named || !leftovers.is_empty() || call.repeats.is_some() => None,
            (None, _) if slot.is_none() && matches!(call.callee, Callee::Global(_) | Callee::Field(_)) => {
                Some(("(void)".to_owned(), ";".to_owned()))
            }
            (None, _) => Some((assigned, ";".to_owned())),
            (Some(failure), _) if *failure == null && slot.is_none() => Some(("if (!".to_owned(), format!(") {exit}"))),
            (Some(failure), _) if *failure == null => Some((format!("if (!({assigned}"), format!(")) {exit}"))),
            (Some(failure), Some(test)) if slot.is_none() && *failure == format!("{result}{test}") => {
                Some(("if (".to_owned(), format!("{test}) {exit}")))
            }
            _ => None,
        };
        if let Some((before, after)) = one_line {
            self.w.list(&format!("{before}{head}"), &args, ", ", &format!("{tail}{after}"));
            return self.w.append(&(settling + &keeping));
        }

        self.scope.names.reserve(&result);
        let mut target = call.result.as_ref().map_or_else(String::new, |ty| format!("{} = ", declare(ty, &result)));
        let left = call.repeats.as_ref().map(|_| self.scope.names.fresh("rounds"));
        if let Some(left) = &left {
            if let Some(ty) = &call.result {
                self.w.line(format!("{};", declare(ty, &result)));
                target = format!("{result} = ");
            }
            let rounds = self.count(ROUNDS, &Number::rounds());
            self.w.open(format!("for (int {left} = {rounds};;)"));
        }
        self.w.list(&format!("{target}{head}"), &args, ", ", &format!("{tail};"));
        let is_read = is_named || slot.is_some() || left.is_some();
        let success = failure.as_ref().filter(|_| goes_on && leftovers.is_empty() && left.is_none()).map(|failure| {
            match call.fails.as_ref().filter(|_| Some(&failure[result.len().min(failure.len())..]) == test.as_deref()) {
                Some(test) => format!("{result} {} {}", test.op.negated().symbol(), test.value),
                None if *failure == null => result.clone(),
                None => format!("!({failure})"),
            }
        });
        if let Some(success) = success {
            let kept = slot.map(|slot| format!("{slot} = {result};"));
            let rest = settling.lines().chain(kept.as_deref()).chain(keeping.lines());
            return self.w.when(&success, &rest.map(str::to_owned).collect::<Vec<_>>());
        }
        match failure {
            Some(failure) => self.w.when(&failure, &[leftovers, vec![self.exit.clone()]].concat()),
            None if call.result.is_some() && !is_read => self.w.line(format!("(void){result};")),
            None => {}
        }
        self.w.append(&settling);
        if let (Some(finished), Some(left)) = (&finished, &left) {
            self.scope.next_round(&mut self.w, finished, left);
            self.w.close();
        }
        slot.iter().for_each(|slot| self.w.line(format!("{slot} = {result};")));
        self.w.append(&keeping);
    }

    fn let_go(&self, when: Handover) -> Vec<String> {
        self.handed.iter().filter(|(at, _)| *at == when).map(|(_, statement)| statement.clone()).collect()
    }

    /// Sets each buffer that the library may jump to, unless it is set.
    fn arm(&mut self) {
        let inside = self.told.call.jumps_inside.as_ref();
        let inside = inside.map(|(arg, expression)| expression.replace("{}", &grouped(self.scope.value(arg))));
        let lasts = self.told.stakes != Stakes::None;
        for buffer in self.program.jumps_here.then(|| "fw_on_error".to_owned()).into_iter().chain(inside) {
            if !(lasts && self.program.armed.contains(&buffer)) {
                self.w.line(format!("if (setjmp({buffer})) {}", if lasts { DONE } else { &self.exit }));
                self.program.armed.retain(|armed| *armed != buffer);
                self.program.armed.extend((lasts && self.told.conditions.is_empty()).then_some(buffer));
            }
        }
    }
}
