//! Says what stands between the drivers and a function that they do not get through.

use super::Function;
use crate::text::one_line;
use fuzzwright_analyzer::library::{Function as Defined, Library};
use std::collections::{HashMap, HashSet, VecDeque};

/// Walks up from the function called `missed` to the nearest caller that ran, or that a driver could have called.
pub fn obstacle(library: &Library, functions: &[&Function], missed: &str) -> Option<String> {
    let known: HashMap<&str, &Function> = functions.iter().map(|function| (&*function.name, *function)).collect();
    let name = |index: u32| one_line(&library.functions[index as usize].name, 40);
    let above = |index: u32, edges: fn(&Defined) -> &Vec<u32>| -> Vec<u32> {
        let all = library.functions.iter().zip(0..);
        all.filter(|(other, _)| edges(other).contains(&index)).map(|(_, other)| other).collect()
    };
    let ran = |index: &u32| known.get(&*library.functions[*index as usize].name).is_some_and(|found| found.covered);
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
        // Many calls through pointers have the right type, so they are asked only once the pointer has been set.
        let setters = Some(above(index, |other| &other.references)).filter(|setters| !setters.iter().any(ran));
        let mut ways = [Some(above(index, |other| &other.callees)), setters].into_iter().flatten();
        let callers = ways.find(|way| !way.is_empty()).unwrap_or_else(|| above(index, |other| &other.indirect_callees));
        pending.extend(callers.into_iter().filter(|caller| seen.insert(*caller)).map(|caller| (caller, index)));
    }
    Some(format!("no public function leads to {}", name(start)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `decode` calls `header`, which calls `pixels` through a pointer. Nothing calls `orphan`, which points to `hook`.
    fn explain(missed: &str, covered: &[&str]) -> String {
        let names = ["decode", "header", "pixels", "orphan", "hook"];
        let mut library = Library::default();
        library.functions.resize(names.len(), Default::default());
        library.functions.iter_mut().zip(names).for_each(|(function, name)| function.name = name.into());
        (library.functions[0].callees, library.functions[1].indirect_callees) = (vec![1], vec![2, 4]);
        library.functions[3].references = vec![4];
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
        assert_eq!(explain("hook", &["decode", "header"]), "no public function leads to hook");
    }
}
