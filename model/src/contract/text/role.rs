//! Reads roles, and the products, sizes, numbers and callbacks within them.

use super::node::{Result, Table, TomlNode};
use super::scope::{Vocabulary, innermost};
use super::{DIRECTIONS, RESULT, Words, natural_default};
use crate::api::{Param, Shape};
use crate::contract::{Callback, Direction, Domain, FileAction, Product, Role, Size, Transfer, Values};

/// The details of one fact about a parameter or field.
struct Details<'a> {
    table: &'a Table<'a>,
    scope: Vocabulary<'a>,
    param: &'a Param,
}

type Reader<T> = fn(&Details) -> Result<T>;

const ROLES: Words<Reader<Role>> = &[
    ("number", |details| details.values().map(Role::Number)),
    ("fixed", |details| Ok(Role::Fixed(details.table.need("value")?.text()?.to_owned()))),
    ("buffer", |details| details.size().map(Role::Buffer)),
    ("output", |details| details.size().map(Role::Output)),
    ("length", |_| Ok(Role::Length)),
    ("inside", |details| details.other(details.table.need("of")?).map(Role::Inside)),
    ("offset", |details| details.other(details.table.need("of")?).map(Role::Offset)),
    ("string", |_| Ok(Role::String)),
    ("strings", |details| details.table.optional("count", |node| details.other(node)).map(Role::Strings)),
    ("rows", |details| details.table.optional("count", |node| details.other(node)).map(Role::Rows)),
    ("format", |_| Ok(Role::Format)),
    ("out", |details| {
        details.table.optional("holds", |node| product(node, details.table, details.scope)).map(Role::Out)
    }),
    ("struct", |_| Ok(Role::Struct)),
    ("object", |details| kind(details.table).map(Role::Object)),
    ("initialized", |details| {
        Ok(Role::Initialized { kind: kind(details.table)?, destructor: destructor(details.table, details.scope)? })
    }),
    ("callback", |details| details.table.need("does")?.word(CALLBACKS)?(details).map(Role::Callback)),
    ("user-data", |_| Ok(Role::UserData)),
    ("path", |details| details.direction().map(Role::Path)),
    ("stream", |details| details.direction().map(Role::Stream)),
    ("descriptor", |details| details.direction().map(Role::Descriptor)),
    ("jump-buffer", |_| Ok(Role::JumpBuffer)),
    ("standard", |_| Ok(Role::Standard)),
    ("mode", |details| details.modes().map(Role::Mode)),
    ("commit", |details| details.scope.function(details.table.need("of")?).map(Role::Commit)),
];

const CALLBACKS: Words<Reader<Callback>> = &[
    ("read", |details| {
        Ok(Callback::Read {
            buffer: details.position("buffer")?,
            length: details.positions("length")?,
            result: details.transfer()?,
        })
    }),
    ("write", |details| {
        Ok(Callback::Write {
            buffer: details.position("buffer")?,
            length: details.positions("length")?,
            result: details.transfer()?,
        })
    }),
    ("allocate", |details| Ok(Callback::Allocate { size: details.positions("size")? })),
    ("reallocate", |details| {
        Ok(Callback::Reallocate { pointer: details.position("pointer")?, size: details.position("size")? })
    }),
    ("free", |details| Ok(Callback::Free { pointer: details.position("pointer")? })),
    ("fail", |_| Ok(Callback::Fail)),
    ("notify", |details| Ok(Callback::Notify { results: details.numbers("results")? })),
    ("chunk", |details| Ok(Callback::Chunk { out: details.position("out")? })),
    ("seek", |details| {
        let whence = details.table.optional("whence", |node| details.index(node))?;
        details.file(FileAction::Seek { offset: details.position("offset")?, whence })
    }),
    ("skip", |details| details.file(FileAction::Skip { offset: details.position("offset")? })),
    ("tell", |details| details.file(FileAction::Tell)),
    ("size", |details| details.file(FileAction::Size)),
    ("eof", |details| details.file(FileAction::End)),
    ("close", |details| details.file(FileAction::Close)),
];

const TRANSFERS: Words<Reader<Transfer>> = &[
    ("count", |_| Ok(Transfer::Count)),
    ("void", |_| Ok(Transfer::Void)),
    ("status", |details| {
        let [ok, failed] = ["ok", "failed"].map(|key| details.scope.value(details.table.need(key)?));
        Ok(Transfer::Status {
            ok: ok?,
            failed: failed?,
            count: details.table.optional("count", |node| details.index(node))?,
        })
    }),
];

pub fn role(is: TomlNode, table: &Table, scope: Vocabulary, param: &Param) -> Result<Role> {
    let role = is.word(ROLES)?(&Details { table, scope, param })?;
    let needs_address = matches!(
        role,
        Role::Buffer(_)
            | Role::Output(_)
            | Role::String
            | Role::Strings(_)
            | Role::Rows(_)
            | Role::Format
            | Role::Mode(_)
            | Role::Out(_)
            | Role::Callback(_)
            | Role::Path(_)
            | Role::Stream(_)
    );
    if needs_address && matches!(param.ty.shape, Shape::Bool | Shape::Int { .. } | Shape::Float { .. } | Shape::Enum(_))
    {
        return Err(is.fault(format!(
            "`{}` is a `{}`, and the role {:?} needs a pointer",
            param.name,
            param.ty.spelling,
            is.text()?
        )));
    }
    Ok(role)
}

pub fn product(is: TomlNode, table: &Table, scope: Vocabulary) -> Result<Product> {
    let is_object = is.word(&[("object", true), ("data", false)])?;
    let destructor = destructor(table, scope)?;
    if is_object {
        return Ok(Product::Object { kind: kind(table)?, destructor });
    }
    let length = table.optional("length", |node| scope.name_or(node, &[RESULT]))?;
    Ok(Product::Data { length, terminated: table.optional("terminated", TomlNode::flag)?.unwrap_or(false), destructor })
}

fn kind(table: &Table) -> Result<String> {
    table.need("kind")?.text().map(str::to_owned)
}

fn destructor(table: &Table, scope: Vocabulary) -> Result<Option<String>> {
    table.optional("destructor", |node| scope.destructor(node))
}

impl Details<'_> {
    /// Another parameter or field.
    fn other(&self, node: TomlNode) -> Result<String> {
        let name = self.scope.name(node)?;
        if name == self.param.name {
            Err(node.fault(format!("`{name}` cannot be its own `{}`", node.key)))
        } else {
            Ok(name)
        }
    }

    fn direction(&self) -> Result<Direction> {
        Ok(self.table.optional("direction", |node| node.word(DIRECTIONS))?.unwrap_or(Direction::Read))
    }

    fn numbers(&self, key: &'static str) -> Result<Vec<i64>> {
        Ok(self.table.optional(key, |node| node.list(|item| self.scope.value(item)))?.unwrap_or_default())
    }

    fn size(&self) -> Result<Size> {
        let Some(node) = self.table.one_of(&["length", "end", "bytes"])? else { return Ok(Size::Unknown) };
        Ok(match node.key {
            "length" => {
                let unit = self.table.optional("unit", |node| match node.integer()? {
                    0 => Err(node.expected("at least 1")),
                    unit => Ok(unit),
                })?;
                Size::Length { param: self.other(node)?, unit: unit.unwrap_or_else(|| self.element_size()) }
            }
            "end" => Size::End(self.other(node)?),
            _ => Size::Product(node.list(|item| self.scope.term(item))?),
        })
    }

    fn element_size(&self) -> u64 {
        let is_view = matches!(self.param.ty.shape, Shape::Record(_) | Shape::Reference { .. });
        match &innermost(&self.param.ty).shape {
            Shape::Int { bits, .. } | Shape::Float { bits } => u64::from(bits.div_ceil(8)),
            Shape::Enum(_) => 4,
            Shape::Record(name) if !is_view => {
                self.scope.api.records.get(name).and_then(|record| record.size).unwrap_or(1)
            }
            _ => 1,
        }
    }

    fn values(&self) -> Result<Values> {
        let value = |key| self.table.optional(key, |node| self.scope.value(node));
        let (min, max) = (value("min")?, value("max")?);
        let listed = self.table.one_of(&["choice", "flags", if min.is_some() { "min" } else { "max" }])?;
        let domain = match listed {
            None => Domain::Any,
            Some(node) if node.key == "flags" => Domain::Flags(node.list(|item| self.scope.constant(item))?),
            Some(node) if node.key == "choice" => match node.list(|item| self.scope.constant(item))? {
                constants if constants.is_empty() => return Err(node.fault("`choice` needs at least one value")),
                constants => Domain::Choice(constants),
            },
            Some(node) => match (min.unwrap_or(0), max.unwrap_or(i64::MAX)) {
                (min, max) if min > max => return Err(node.fault(format!("`min` is {min}, which is more than `max`"))),
                (min, max) => Domain::Range { min, max },
            },
        };
        let default = value("default")?.unwrap_or_else(|| natural_default(&domain));
        Ok(Values { domain, default, compared: self.numbers("compared")? })
    }

    fn transfer(&self) -> Result<Transfer> {
        self.table.optional("result", |node| node.word(TRANSFERS))?.map_or(Ok(Transfer::Count), |read| read(self))
    }

    fn file(&self, does: FileAction) -> Result<Callback> {
        Ok(Callback::File { does, result: self.transfer()? })
    }

    fn modes(&self) -> Result<Vec<String>> {
        let node = self.table.need("choice")?;
        let modes = node.list(|item| match item.text()? {
            mode if !mode.is_empty() && mode.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(mode.to_owned()),
            _ => Err(item.expected("a mode with no spaces, such as \"rb\"")),
        })?;
        if modes.is_empty() { Err(node.fault("`choice` needs at least one value")) } else { Ok(modes) }
    }

    fn position(&self, key: &'static str) -> Result<usize> {
        self.index(self.table.need(key)?)
    }

    fn positions(&self, key: &'static str) -> Result<Vec<usize>> {
        self.table.need(key)?.list(|item| self.index(item))
    }

    /// One of the callback's own parameters.
    fn index(&self, node: TomlNode) -> Result<usize> {
        let index = node.integer()?;
        match &innermost(&self.param.ty).shape {
            Shape::Function { params, .. } if index >= params.len() => {
                let (name, count) = (&self.param.name, params.len());
                Err(node.fault(format!(
                    "`{name}` has {count} parameters, counted from 0, so `{}` cannot be {index}",
                    node.key
                )))
            }
            _ => Ok(index),
        }
    }
}
