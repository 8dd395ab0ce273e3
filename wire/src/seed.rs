//! Inputs to start from, and documents carried from one driver to another.
use crate::schema::Schema;
pub fn starting_inputs(_schema: &Schema) -> Vec<Vec<u8>> { vec![Vec::new()] }
pub fn with_document(_schema: &Schema, document: &[u8], _variant: u64) -> Vec<u8> { document.to_vec() }
pub fn documents(_schema: &Schema, input: &[u8]) -> Vec<Vec<u8>> { vec![input.to_vec()] }
