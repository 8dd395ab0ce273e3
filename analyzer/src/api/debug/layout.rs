//! Works out how to write a record so that the compiler puts each member where the debug info says it is.
//!
//! Debug info has offsets but not their causes: it omits `packed`, `#pragma pack` and unnamed bit-fields. So a record is
//! packed if any member sits where the ordinary rules cannot put it, and each gap that the rules do not explain is
//! filled with padding. An ordinary struct gets neither, and is passed by value as the library expects.

use crate::api::metadata::{Node, tag};
use inkwell::llvm_sys::debuginfo::{LLVMDIFlagBitField, LLVMDIFlagStaticMember, LLVMDIFlagVector};

/// Deeper than real records and typedefs nest. It ends the cycles that malformed metadata can hold.
pub const MAX_NESTING: usize = 32;

pub enum Piece<'m> {
    Member(Node<'m>),
    /// Padding within a byte.
    Bits(u64),
    Bytes(u64),
}

pub struct RecordLayout<'m> {
    pub slots: Vec<Piece<'m>>,
    pub is_packed: bool,
}

impl<'m> RecordLayout<'m> {
    pub fn of(record: Node<'m>) -> Self {
        let (is_packed, record_alignment) = packing(record, 0);
        let is_union = record.tag() == tag::UNION;
        let mut layout = RecordLayout { slots: Vec::new(), is_packed };
        let mut end = 0u64;
        for member in members(record) {
            let (offset, size) = (member.offset_bits(), member.size_bits());
            let unit = if is_packed { member.align_bits().max(8) } else { alignment(member) };
            let stays = member.has_flag(LLVMDIFlagBitField) && (is_packed || !straddles(end, size, unit));
            if !is_union && offset > if stays { end } else { end.next_multiple_of(unit) } {
                layout.pad(end, offset);
            }
            layout.slots.push(Piece::Member(member));
            end = end.max(offset + size);
        }
        if record.size_bits() > end.next_multiple_of(record_alignment) {
            layout.pad(if is_union { 0 } else { end }, record.size_bits());
        }
        layout
    }

    fn pad(&mut self, from: u64, to: u64) {
        let boundary = from.next_multiple_of(8).min(to);
        let (bytes, bits) = ((to - boundary) / 8, (to - boundary) % 8);
        self.slots.extend((boundary > from).then(|| Piece::Bits(boundary - from)));
        self.slots.extend((bytes > 0).then_some(Piece::Bytes(bytes)));
        self.slots.extend((bits > 0).then_some(Piece::Bits(bits)));
    }
}

/// The members that take up room in each object.
pub fn members(record: Node) -> Vec<Node> {
    let mut members = record.elements();
    members.retain(|member| member.tag() == tag::MEMBER && !member.has_flag(LLVMDIFlagStaticMember));
    // A zero-width bit-field shows in the offset of the member after it.
    members.retain(|member| !member.has_flag(LLVMDIFlagBitField) || !member.name().is_empty());
    members
}

/// The alignment in bits of a type or member, as we declare it.
pub fn alignment(node: Node) -> u64 {
    alignment_at(node, 0)
}

fn alignment_at(node: Node, depth: usize) -> u64 {
    let own_size = || node.size_bits().next_power_of_two().clamp(8, 512);
    let natural = match node.tag() {
        _ if depth > MAX_NESTING => 8,
        tag::STRUCTURE | tag::CLASS | tag::UNION => packing(node, depth).1,
        tag::BASE if node.name().contains("complex") => own_size() / 2,
        tag::BASE | tag::ENUMERATION => own_size(),
        tag::ARRAY if node.has_flag(LLVMDIFlagVector) => own_size(),
        tag::ARRAY | tag::MEMBER | tag::TYPEDEF | tag::CONST | tag::VOLATILE | tag::RESTRICT | tag::ATOMIC => {
            node.base().map_or(8, |base| alignment_at(base, depth + 1))
        }
        _ => 64,
    };
    if node.tag() == tag::TYPEDEF && node.align_bits() > 0 { node.align_bits() } else { natural.max(node.align_bits()) }
}

/// Whether a record must be packed, and its alignment in bits.
fn packing(record: Node, depth: usize) -> (bool, u64) {
    let (mut is_packed, mut natural, mut asked) = (false, 8, record.align_bits().max(8));
    for member in members(record) {
        let unit = alignment_at(member, depth + 1);
        is_packed |= match member.has_flag(LLVMDIFlagBitField) {
            true => straddles(member.offset_bits(), member.size_bits(), unit),
            false => !member.offset_bits().is_multiple_of(unit),
        };
        (natural, asked) = (natural.max(unit), asked.max(member.align_bits()));
    }
    is_packed |= !record.size_bits().is_multiple_of(natural);
    (is_packed, if is_packed { asked } else { natural.max(asked) })
}

fn straddles(offset: u64, size: u64, unit: u64) -> bool {
    offset % unit + size > unit
}
