//! Declares structs and unions from debug info, with the layout that the library was compiled with.

use super::layout::{self, Piece, RecordLayout};
use super::names::Space;
use super::types::{Types, aligned, is_record, is_system, namespace};
use crate::api::metadata::{Node, tag};
use crate::api::{Param, Record, Shape, Type, system};
use inkwell::llvm_sys::debuginfo::{LLVMDIFlagBitField, LLVMDIFlagFwdDecl, LLVMDIFlagNonTrivial};
use std::collections::{HashMap, HashSet};

/// Every record that has been met, and how far each has been declared.
pub struct RecordIndex<'m> {
    /// A definition for each tag. A file that only points at a struct describes just its tag.
    definitions: HashMap<String, Node<'m>>,
    entries: HashMap<String, IndexedRecord<'m>>,
    /// Records that callers may see into, and that have not been defined yet.
    unread: Vec<String>,
}

struct IndexedRecord<'m> {
    node: Node<'m>,
    scope: String,
    tag: String,
    /// An `#include` defines it.
    is_included: bool,
    is_defined: bool,
}

impl<'m> RecordIndex<'m> {
    /// Finds the definitions that can be reached from the types `roots`.
    pub fn new(mut roots: Vec<Node<'m>>) -> Self {
        let (mut definitions, mut seen) = (HashMap::<String, Node>::new(), HashSet::new());
        roots.reverse();
        while let Some(node) = roots.pop() {
            if !seen.insert(node) {
                continue;
            }
            match node.tag() {
                tag::SUBROUTINE => roots.extend(node.signature().into_iter().flatten()),
                tag::BASE | tag::ENUMERATION => {}
                _ if is_record(node) => {
                    if !node.has_flag(LLVMDIFlagFwdDecl) {
                        // Some libraries give a private struct a dummy definition for the files that do not need it.
                        let known = definitions.entry(full_name(node)).or_insert(node);
                        *known = std::cmp::max_by_key(node, *known, |node| node.size_bits());
                    }
                    roots.extend(layout::members(node).into_iter().filter_map(Node::base));
                }
                _ => roots.extend(node.base()),
            }
        }
        RecordIndex { definitions, entries: HashMap::new(), unread: Vec::new() }
    }

    pub fn definition(&self, qualified_name: &str) -> Option<Node<'m>> {
        self.definitions.get(qualified_name).copied()
    }
}

/// The text and fields of a record's members.
#[derive(Default)]
struct RecordBody {
    text: String,
    fields: Vec<Param>,
    paddings: usize,
}

impl<'m> Types<'m> {
    pub fn record(&mut self, node: Node<'m>, hint: &str) -> Option<Type> {
        let is_stub = !node.name().is_empty() && (node.has_flag(LLVMDIFlagFwdDecl) || is_dummy(node));
        let node = self.catalog.definitions.get(&full_name(node)).copied().filter(|_| is_stub).unwrap_or(node);
        let wanted = if node.name().is_empty() { hint.to_owned() } else { node.name() };
        let is_theirs = is_system(node) || node.has_flag(LLVMDIFlagFwdDecl) && self.names.is_system_tag(&wanted);
        if let Some(header) = system::c_header_for(&node.name()).filter(|_| is_theirs) {
            return Some(self.system_record(node, &header, &wanted, &format!("{} {wanted}", keyword(node))));
        }
        // A nameless struct has the scope of the struct around it, and is declared beside that instead.
        let scope = namespace(node).or_else(|| node.name().is_empty().then(String::new))?;
        if wanted.is_empty() || wanted.contains('<') {
            return None;
        }
        let members: Vec<_> =
            layout::members(node).iter().map(|member| (member.name(), member.offset_bits())).collect();
        let meaning = format!("{} {} {members:?}", keyword(node), node.size_bits());
        let (tag, is_new) = self.names.claim(Space::Tag, &scope, &wanted, &meaning);
        let name = if self.is_c() { format!("{} {tag}", keyword(node)) } else { format!("{scope}{tag}") };
        if is_new {
            self.snippets.announce(&scope, keyword(node), &tag);
            self.enter(&name, IndexedRecord { node, scope, tag, is_included: false, is_defined: false });
        }
        Some(Type::new(name.clone(), Shape::Record(name)))
    }

    /// A record that `header` declares as `identifier`, and that a caller spells as `name`.
    pub fn system_record(&mut self, node: Node<'m>, header: &str, identifier: &str, name: &str) -> Type {
        self.snippets.include(header, identifier);
        if !self.catalog.entries.contains_key(name) {
            let entry = IndexedRecord {
                node,
                scope: String::new(),
                tag: identifier.to_owned(),
                is_included: true,
                is_defined: false,
            };
            self.enter(name, entry);
        }
        Type::new(name, Shape::Record(name.to_owned()))
    }

    fn enter(&mut self, name: &str, entry: IndexedRecord<'m>) {
        let (is_union, system) = (entry.node.tag() == tag::UNION, entry.is_included || is_system(entry.node));
        self.api.records.insert(name.to_owned(), Record { is_union, system, ..Record::default() });
        if system || is_in_public_header(entry.node) {
            self.catalog.unread.push(name.to_owned());
        }
        self.catalog.entries.insert(name.to_owned(), entry);
    }

    /// Defines every record that callers may see into.
    pub fn read_records(&mut self) {
        while let Some(name) = self.catalog.unread.pop() {
            self.define(&name);
        }
    }

    /// Defines `ty` if it is a record. Returns whether a variable of it can now be declared.
    pub fn require_complete(&mut self, ty: &Type) -> bool {
        match &ty.shape {
            Shape::Record(name) => self.define(name),
            _ => true,
        }
    }

    fn define(&mut self, name: &str) -> bool {
        let Some(entry) = self.catalog.entries.get_mut(name).filter(|entry| is_plain(entry.node)) else { return false };
        if std::mem::replace(&mut entry.is_defined, true) {
            return true;
        }
        let (node, scope, tag, is_included) = (entry.node, entry.scope.clone(), entry.tag.clone(), entry.is_included);
        let mut body = RecordBody::default();
        self.write_members(node, &tag, 0, 0, &mut body);
        if is_included {
            // The standards name the fields of tagged structs only. The rest vary with the feature macros in force.
            let is_portable = |name: &str| !node.name().is_empty() && !name.starts_with('_') && !name.ends_with('_');
            body.fields.retain(|field| is_portable(&field.name));
        } else {
            let spellings: Vec<String> = body.fields.iter().map(|field| field.ty.spelling.clone()).collect();
            let text = format!("{} {tag} {};", keyword(node), body.text);
            self.snippets.define(&scope, vec![tag], &spellings, text);
        }
        if let Some(record) = self.api.records.get_mut(name) {
            (record.size, record.fields) = (Some(node.size_bits() / 8), body.fields);
            (record.is_aggregate, record.copyable, record.destructible) = (true, true, true);
        }
        true
    }

    /// Writes `{ members }` for a record that starts `base_bits` into the outermost one.
    fn write_members(&mut self, node: Node<'m>, tag: &str, base_bits: u64, depth: usize, body: &mut RecordBody) {
        let layout = RecordLayout::of(node);
        let indent = "    ".repeat(depth + 1);
        body.text += "{\n";
        for slot in layout.slots {
            body.text += &indent;
            match slot {
                Piece::Bits(bits) => body.text += &format!("unsigned char : {bits}"),
                Piece::Bytes(bytes) => body.pad(bytes),
                Piece::Member(member) => {
                    match member.base().filter(|&inner| is_record(inner) && member.name().is_empty()) {
                        Some(inner) if depth < layout::MAX_NESTING => {
                            body.text += &format!("{} ", keyword(inner));
                            self.write_members(inner, tag, base_bits + member.offset_bits(), depth + 1, body);
                        }
                        _ => self.write_member(member, tag, base_bits, layout.is_packed, body),
                    }
                }
            }
            body.text += ";\n";
        }
        let packed = if layout.is_packed { " __attribute__((packed))" } else { "" };
        body.text += &format!("{}}}{packed}{}", "    ".repeat(depth), aligned(node.align_bits()));
    }

    fn write_member(&mut self, member: Node<'m>, tag: &str, base_bits: u64, is_packed: bool, body: &mut RecordBody) {
        let name = self.names.local(&member.name());
        let Some(ty) = self.passed(member.base(), &format!("{tag}_{name}")).filter(|_| !name.is_empty()) else {
            body.pad(member.size_bits() / 8);
            if !is_packed {
                body.text += &aligned(layout::alignment(member));
            }
            return;
        };
        let bit_width = member.has_flag(LLVMDIFlagBitField).then(|| member.size_bits() as u32);
        let width = bit_width.map(|width| format!(" : {width}")).unwrap_or_default();
        body.text += &format!("{}{width}{}", ty.declare(&name), aligned(member.align_bits()));
        body.fields.push(Param { offset: (base_bits + member.offset_bits()) / 8, bit_width, ..Param::new(name, ty) });
    }
}

impl RecordBody {
    fn pad(&mut self, bytes: u64) {
        self.paddings += 1;
        self.text += &format!("unsigned char reserved_{}_[{bytes}]", self.paddings);
    }
}

fn keyword(node: Node) -> &'static str {
    if node.tag() == tag::UNION { "union" } else { "struct" }
}

fn full_name(node: Node) -> String {
    format!("{}{}", namespace(node).unwrap_or_default(), node.name())
}

/// A definition that is there only to keep old compilers quiet.
fn is_dummy(node: Node) -> bool {
    matches!(layout::members(node).as_slice(), [only] if only.name().contains("dummy") || only.name().contains("unused"))
}

/// Whether it is defined, and its members say all there is to know: no base, constructor, destructor or private part.
fn is_plain(node: Node) -> bool {
    let is_hidden = |member: &Node| node.tag() == tag::CLASS && !member.is_public() || member.is_restricted();
    !node.has_flag(LLVMDIFlagFwdDecl | LLVMDIFlagNonTrivial)
        && node.elements().iter().all(|element| element.tag() != tag::INHERITANCE)
        && !layout::members(node).iter().any(is_hidden)
}

/// Callers cannot see into a struct that is defined in a source file, or in a header that calls itself private.
fn is_in_public_header(node: Node) -> bool {
    let file = node.file().unwrap_or_default();
    let stem = file.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_header =
        file.extension().is_some_and(|extension| extension.as_encoded_bytes().to_ascii_lowercase().starts_with(b"h"));
    is_header
        && !["priv", "internal", "impl"].iter().any(|word| stem.split(['_', '-']).any(|part| part.starts_with(word)))
}
