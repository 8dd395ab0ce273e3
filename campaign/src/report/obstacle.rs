//! Says what stands between the drivers and a function that they do not get through.

use super::Function;
use crate::text::one_line;
use fuzzwright_analyzer::library::Library;
use std::collections::{HashMap, HashSet, VecDeque};

/// Walks up from the function called `missed` to the nearest caller that ran, or that a driver could have called.
pub fn obstacle(library: &Library, functions: &[&Function], missed: &str) -> Option<String> {
    let known: HashMap<&str, &Function> = functions.iter().map(|function| (&*function.name, *function)).collect();
    let name = |index: u32| one_line(&library.functions[index as usize].name, 40);
    let callers = |index: u32, by_name: bool| -> Vec<u32> {
        let all = library.functions.iter().zip(0..);
        let calls =
            all.filter(|(caller, _)| if by_name { &caller.callees } else { &caller.indirect_callees }.contains(&index));
        calls.map(|(_, caller)| caller).collect()
    };
    let start = library.functions.iter().position(|function| function.name == missed)? as u32;
    let (mut pending, mut seen) = (VecDeque::from([(start, start)]), HashSet::from([start]));
    while let Some((index, callee)) = pending.pop_front() {
        match known.get(&*library.functions[index as usize].name) {
            Some(Function { covered: true, .. }) if index == start => {
                return Some(format!("inputs enter {} and are turned away early", name(index)));
            }
            Some(Function { covered: true, .. }) => {
                return Some(format!("inputs get as far as {}, and none goes on to {}", name(index), name(callee)));
            }
            Some(Function { reason: Some(why), .. }) => {
                return Some(format!("the way to {} is {}, but {}", name(start), name(index), one_line(why, 160)));
            }
            _ => {}
        }
        let direct = Some(callers(index, true)).filter(|direct| !direct.is_empty());
        let above = direct.unwrap_or_else(|| callers(index, false));
        pending.extend(above.into_iter().filter(|caller| seen.insert(*caller)).map(|caller| (caller, index)));
    }
    Some(format!("no public function leads to {}", name(start)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `decode` calls `header`, which calls `pixels` through a pointer. Nothing calls `orphan`.
    fn explain(missed: &str, covered: &[&str]) -> String {
        let names = ["decode", "header", "pixels", "orphan"];
        let mut library = Library::default();
        library.functions.resize(names.len(), Default::default());
        library.functions.iter_mut().zip(names).for_each(|(function, name)| function.name = name.into());
        (library.functions[0].callees, library.functions[1].indirect_callees) = (vec![1], vec![2]);
        let functions = names.map(|name| {
            let covered = covered.contains(&name);
            let reason = (name == "decode" && !covered).then(|| "nothing makes a codec".to_owned());
            Function { name: name.into(), covered, reason, ..Function::default() }
        });
        obstacle(&library, &functions.each_ref(), missed).unwrap()
    }

    #[test]
    fn the_nearest_cause_is_named() {
        assert_eq!(explain("pixels", &[]), "the way to pixels is decode, but nothing makes a codec");
        assert_eq!(explain("pixels", &["decode"]), "inputs get as far as decode, and none goes on to header");
        assert_eq!(explain("header", &["decode", "header"]), "inputs enter header and are turned away early");
        assert_eq!(explain("orphan", &["decode"]), "no public function leads to orphan");
    }
}
