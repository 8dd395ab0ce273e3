//! Sequence drivers: a function for each call that picks its objects from the pools, and a loop over the input.

pub mod script;

use super::args::Scope;
use super::call::{Exits, release, untyped};
use super::writer::{Names, Writer, declare, identifier};
use super::{Unit, entry};
use crate::plan::*;
use fuzzwright_analyzer::api::Language;
use std::collections::BTreeMap;

/// The names that the calls' functions share.
struct Pools<'a> {
    unit: &'a Unit<'a>,
    kinds: BTreeMap<&'a str, String>,
    /// By body, the name of each release function and the library function that it calls.
    releases: BTreeMap<Vec<String>, (String, &'a str)>,
    marks: Vec<HistoryBit<'a>>,
}

/// One bit of an object's history: it has been through one of these functions.
#[derive(PartialEq)]
struct HistoryBit<'a> {
    functions: &'a [String],
    on_success: bool,
}

impl HistoryBit<'_> {
    /// The bit does not say which function set it, so a permission goes with any of them, and a ban only with all.
    fn is_undone_by(&self, call: &Call) -> bool {
        let undone = |function: &String| call.undoes.contains(function);
        if self.on_success { self.functions.iter().any(undone) } else { self.functions.iter().all(undone) }
    }
}

/// How many marks go in one word of a history.
const WORD: usize = 64;

/// Each rule of order in the plan, once.
fn marks(plan: &Plan) -> Vec<HistoryBit<'_>> {
    let mut marks = Vec::new();
    for call in &plan.calls {
        for (functions, on_success) in [(&call.after, true), (&call.not_after, false)] {
            let mark = HistoryBit { functions, on_success };
            if !functions.is_empty() && !marks.contains(&mark) {
                marks.push(mark);
            }
        }
    }
    marks
}

/// What the driver must define before it includes the header.
pub fn settings(plan: &Plan) -> String {
    match marks(plan).len().div_ceil(WORD) {
        words @ 2.. if plan.kind == DriverKind::Sequence => format!("#define FW_MORE_MARKS {}\n", words - 1),
        _ => String::new(),
    }
}

/// Adds marks to the call's objects, and to those in the pool from `first_made` on.
fn mark(w: &mut Writer, masks: &[(usize, u64)], first_made: &str) {
    for (word, mask) in masks {
        w.line(match word.checked_sub(1) {
            None => format!("fw_mark({mask:#x}u, {first_made});"),
            Some(more) => format!("fw_mark_more({more}, {mask:#x}u, {first_made});"),
        });
    }
}

pub fn write(w: &mut Writer, unit: &Unit) {
    let plan = unit.plan;
    let pools = Pools::declare(w, unit);
    let passes_as = pools.passes_as(w);
    for id in plan.ids() {
        if plan.is_stage(id) { entry::step_function(w, unit, id) } else { pools.call(w, id) }
    }
    dispatch(w, unit);
    unit.test_one_input(w, &format!("fw_begin_sequence(data, size, {passes_as});"), |w| {
        w.line("while (fw_next_call()) make_call(fw_input.call);");
        w.line("fw_release_all();");
    });
}

fn dispatch(w: &mut Writer, unit: &Unit) {
    let plan = unit.plan;
    w.open("static void make_call(uint32_t key)");
    w.line("switch (key) {");
    for id in plan.ids().filter(|id| !plan.is_stage(*id)) {
        w.line(format!("case {}: {}(); break;", unit.key(plan.call(id)), unit.function(id)));
    }
    w.line("}");
    w.close();
    w.blank();
}

impl<'a> Pools<'a> {
    fn declare(w: &mut Writer, unit: &'a Unit<'a>) -> Self {
        let (plan, mut names) = (unit.plan, Names::default());
        let mut name_kind =
            |kind: &str| names.fresh(&format!("KIND_{}", identifier(kind.trim_start_matches("struct "))));
        let kinds: BTreeMap<_, _> = plan.kinds().into_iter().map(|kind| (kind, name_kind(kind))).collect();
        if !kinds.is_empty() && plan.script.is_none() {
            w.list("enum { ", &kinds.values().cloned().collect::<Vec<_>>(), ", ", " };");
            w.blank();
        }
        let mut pools = Self { unit, kinds, releases: BTreeMap::new(), marks: marks(plan) };
        for call in &plan.calls {
            for (_, product) in call.made_objects() {
                let Some(body) = pools.release_body(product).filter(|body| !pools.releases.contains_key(body)) else {
                    continue;
                };
                let (word, symbol) = match &product.release {
                    Some(Release::Call { name, symbol, .. }) => (name.as_str(), symbol.as_str()),
                    _ => (product.kind().unwrap_or_default(), ""),
                };
                let name = names.fresh(&format!("release_with_{}", identifier(word)));
                w.open(format!("static void {name}(void *pointer, void *context)"));
                body.iter().for_each(|line| w.line(line));
                w.close();
                w.blank();
                pools.releases.insert(body, (name, symbol));
            }
        }
        pools
    }

    fn release_body(&self, product: &Product) -> Option<Vec<String>> {
        // Producers that spell one type in different ways must still share a release function.
        let mut product = product.clone();
        if let Some(Release::Call { args, .. }) = &product.release {
            product.ty = args.iter().fold(product.ty.clone(), |held, arg| match arg {
                ReleaseArg::Object { ty, by_address: false } => ty.clone(),
                _ => held,
            });
        }
        let via = if product.is_integer() { "(intptr_t)" } else { "" };
        let mut body = vec![format!("{} = ({}){via}pointer;", declare(&product.ty, "object"), product.ty)];
        body.extend(product.context().is_none().then(|| "(void)context;".to_owned()));
        body.extend(self.unit.jumps.then(|| "if (setjmp(*fw_on_error())) return;".to_owned()));
        body.push(release(&product, "object", "context")?);
        Some(body)
    }

    /// The kinds in this driver that may be passed as another.
    fn derived(&self, wanted: &str) -> impl Iterator<Item = (&&'a str, &String)> {
        self.kinds.iter().filter(move |(kind, _)| **kind != wanted && self.unit.plan.fits(kind, wanted))
    }

    /// Writes the function that says which kinds pass as which, and returns its name.
    fn passes_as(&self, w: &mut Writer) -> &'static str {
        let pairs = self.kinds.iter().flat_map(|(wanted, wanted_name)| {
            self.derived(wanted).map(move |(_, name)| format!("(kind == {name} && wanted == {wanted_name})"))
        });
        let pairs: Vec<_> = pairs.collect();
        if pairs.is_empty() {
            return "NULL";
        }
        w.open("static int passes_as(int kind, int wanted)");
        w.list("return ", &pairs, " || ", ";");
        w.close();
        w.blank();
        "passes_as"
    }

    /// The words of a history that hold any of the selected marks, and their bits in each.
    fn masks(&self, select: impl Fn(&HistoryBit) -> bool) -> Vec<(usize, u64)> {
        let mask = |word: &[HistoryBit]| {
            word.iter().enumerate().filter(|(_, mark)| select(mark)).map(|(bit, _)| 1u64 << bit).sum()
        };
        self.marks.chunks(WORD).map(mask).enumerate().filter(|(_, mask)| *mask != 0).collect()
    }

    fn call(&self, w: &mut Writer, id: CallId) {
        let (plan, call) = (self.unit.plan, self.unit.plan.call(id));
        let mut scope = Scope::new(call, plan.language, &self.unit.callbacks, Names::default());
        w.open(format!("static void {}(void)", self.unit.function(id)));
        let picks = self.pick(w, &mut scope);
        self.check(w, call, &picks);
        scope.build(w, "return;");
        for (arg, object) in call.objects() {
            let pick = &picks[arg.name.as_str()];
            match object.fate {
                Fate::Disturbed => w.line(format!("fw_disturb({pick});")),
                Fate::Spent => w.line(format!("fw_pool.failed |= {pick}->self;")),
                Fate::Destroyed if arg.handover() == Some(Handover::Always) => w.line(format!("fw_forget({pick});")),
                // The library may point to it even if the call fails.
                Fate::Kept(ref holder) => w.line(format!("fw_keep({}, {pick});", picks[holder.as_str()])),
                Fate::Used | Fate::Moved(_) | Fate::Destroyed | Fate::Retained(_) => {}
            }
        }
        let leaves = |mark: &HistoryBit| mark.functions.contains(&call.function);
        mark(w, &self.masks(|mark| leaves(mark) && !mark.on_success), "fw_pool.count");
        let lost = call
            .objects()
            .into_iter()
            .filter(|(arg, object)| matches!(object.fate, Fate::Moved(_)) && arg.handover() == Some(Handover::Always));
        let lost = lost.map(|(arg, _)| format!("fw_forget({});", picks[arg.name.as_str()]));
        let failed: Vec<_> = lost.chain(["return;".to_owned()]).collect();
        let fatal = [&["fw_fail();".to_owned()], &failed[..]].concat();
        scope.invoke(w, self.unit.jumps, &Exits { failed, fatal });
        for (word, mask) in self.masks(|mark| mark.is_undone_by(call)) {
            w.line(format!("fw_unmark({word}, {mask:#x}u);"));
        }
        for (arg, object) in call.objects() {
            let pick = &picks[arg.name.as_str()];
            if object.fate == Fate::Destroyed && arg.handover() == Some(Handover::OnSuccess) {
                w.line(format!("fw_forget({pick});"));
            }
            if call.held.contains(&arg.name) {
                w.line(format!("fw_pool.held |= {pick}->self;"));
            }
        }
        let made_marks = self.masks(|mark| leaves(mark) && (mark.on_success || !call.made_objects().is_empty()));
        let first_made = scope.names.fresh("first_made");
        if !made_marks.is_empty() {
            w.line(format!("unsigned {first_made} = fw_pool.count;"));
        }
        self.adopt(w, &scope);
        for (arg, object) in call.objects() {
            match &object.fate {
                Fate::Moved(Some(holder)) => {
                    w.line(format!("fw_move({}, {});", picks[holder.as_str()], picks[arg.name.as_str()]))
                }
                Fate::Moved(None) => w.line(format!("fw_forget({});", picks[arg.name.as_str()])),
                _ => {}
            }
        }
        mark(w, &made_marks, &first_made);
        if let Some((rejected, object)) = scope.rejection() {
            w.line(format!("if ({rejected}) fw_reject({object});"));
        }
        w.close();
        w.blank();
    }

    /// Picks the call's objects. Returns, by argument, the variable with its entry in the pool.
    fn pick<'s>(&self, w: &mut Writer, scope: &mut Scope<'s>) -> BTreeMap<&'s str, String> {
        let (call, mut picks) = (scope.call, BTreeMap::new());
        for (arg, object) in call.objects() {
            let mut how = vec![if object.writes { "FW_WRITES" } else { "FW_READS" }];
            how.extend(object.nullable.then_some("FW_OR_NULL"));
            how.extend(matches!(object.fate, Fate::Moved(_)).then_some("FW_TAKES"));
            how.extend((object.fate == Fate::Destroyed).then_some("FW_ENDS"));
            // A function that some producers name as their destructor gets only their objects.
            let own =
                self.releases.values().find(|(_, symbol)| *symbol == call.symbol && object.fate == Fate::Destroyed);
            let (pick, release) =
                (scope.names.fresh(&format!("{}_pick", arg.name)), own.map_or("NULL", |(name, _)| name));
            let kind = &self.kinds[object.kind.as_str()];
            w.line(format!("fw_object *{pick} = fw_pick(\"{}\", {kind}, {}, {release});", arg.name, how.join(" | ")));
            w.line(format!("if (!{pick}) return;"));
            let via = if object.integer { "(intptr_t)" } else { "" };
            let mut typed = format!("({}){via}{pick}->pointer", arg.ty);
            // A base class need not lie at the start of the object.
            for (derived, name) in self.derived(&object.kind).filter(|_| scope.language == Language::Cxx) {
                let products = self.unit.plan.calls.iter().flat_map(Call::products);
                if let Some((_, made)) = products.into_iter().find(|(_, product)| product.kind() == Some(derived)) {
                    typed = format!("{pick}->kind == {name} ? ({})({}){via}{pick}->pointer : {typed}", arg.ty, made.ty);
                }
            }
            scope.bind(w, arg, &typed);
            picks.insert(arg.name.as_str(), pick);
        }
        picks
    }

    /// Skips the call if it comes out of order, would put an object inside itself, or must not get related objects.
    fn check(&self, w: &mut Writer, call: &Call, picks: &BTreeMap<&str, String>) {
        let objects = call.objects();
        let holder =
            objects.first().map_or("fw_pool.".to_owned(), |(arg, _)| format!("{}->", picks[arg.name.as_str()]));
        for (functions, on_success) in [(&call.after, true), (&call.not_after, false)] {
            for (word, mask) in self.masks(|mark| *mark == HistoryBit { functions, on_success }) {
                let history =
                    word.checked_sub(1).map_or(format!("{holder}marks"), |more| format!("{holder}more_marks[{more}]"));
                let shown = functions.iter().take(3).cloned().collect::<Vec<_>>().join(" or ");
                let more = if functions.len() > 3 { " or the like" } else { "" };
                w.comment(&format!("{} after {shown}{more}.", if on_success { "Only" } else { "Never" }));
                w.line(format!("if ({}({history} & {mask:#x}u)) return;", if on_success { "!" } else { "0 != " }));
            }
        }
        if call.unrelated {
            w.line("if (fw_related()) return;");
        }
        for (arg, object) in objects {
            if let Fate::Kept(holder) | Fate::Moved(Some(holder)) = &object.fate {
                let (holder, object) = (&picks[holder.as_str()], &picks[arg.name.as_str()]);
                w.line(format!("if (!fw_apart({holder}, {object})) return;"));
                if call.acyclic {
                    w.line(format!("if (fw_reaches({object}, {holder})) return;"));
                }
            }
        }
    }

    /// Adds what the call made to the pool.
    fn adopt(&self, w: &mut Writer, scope: &Scope) {
        for (name, product) in scope.call.made_objects() {
            let (pointer, kind) =
                (untyped(product, scope.value(name)), &self.kinds[product.kind().unwrap_or_default()]);
            let release = self.release_body(product).map_or("NULL", |body| &self.releases[&body].0);
            let mut add = format!("fw_add(\"{name}\", {kind}, {pointer}, {release})");
            if let Some(context) = product.context() {
                add += &format!("->context = (void *){}", scope.value(context));
            } else if product.is_read_only() {
                add += "->read_only = 1";
            }
            let value = scope.call.arg(name).map(|arg| &arg.value);
            let mut checks = Vec::new();
            checks.extend(
                (matches!(value, Some(Value::Out(_) | Value::Holder { .. } | Value::Object(_)))
                    && !product.is_integer())
                .then(|| pointer.clone()),
            );
            let new_reference = scope.call.objects().iter().any(|(_, object)| matches!(object.fate, Fate::Retained(_)));
            if !new_reference
                && !matches!(value, Some(Value::Initialized(_)))
                && !self.counts_references(scope.call, product)
            {
                checks.push(format!("!fw_holds({kind}, {pointer})"));
            }
            if checks.is_empty() { w.line(add + ";") } else { w.when(&checks.join(" && "), &[add + ";"]) }
        }
    }

    /// Whether an owned product that the pool holds already is one more reference, rather than an argument handed back.
    fn counts_references(&self, call: &Call, product: &Product) -> bool {
        let retains = |call: &Call| {
            call.objects()
                .iter()
                .any(|(_, object)| matches!(object.fate, Fate::Retained(_)) && product.kind() == Some(&object.kind))
        };
        product.release.is_some() && (call.objects().is_empty() || self.unit.plan.calls.iter().any(retains))
    }
}
