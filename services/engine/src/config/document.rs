//! Changes the text of a TOML file and leaves the rest as its author wrote it.

use serde_json::{Map, Value as Json};
use toml_edit::{ArrayOfTables, Decor, DocumentMut, Item, Table, TableLike, Value};

const BYTE_ORDER_MARK: &str = "\u{feff}";

pub(super) struct Document {
    toml: DocumentMut,
    has_mark: bool,
    has_crlf: bool,
    /// Comments that stood above something that is gone, set off from it by a blank line. They move to the end.
    orphans: String,
}

impl Document {
    pub(super) fn parse(text: &str) -> Option<Self> {
        Some(Self {
            toml: text.trim_start_matches(BYTE_ORDER_MARK).parse().ok()?,
            has_mark: text.starts_with(BYTE_ORDER_MARK),
            has_crlf: text.split_once('\n').is_some_and(|(first_line, _)| first_line.ends_with('\r')),
            orphans: String::new(),
        })
    }

    /// Applies a JSON merge patch. Fails on what TOML cannot hold.
    pub(super) fn merge(&mut self, patch: &Map<String, Json>) -> Result<(), &'static str> {
        merge(self.toml.as_table_mut(), patch, &mut self.orphans)
    }

    /// Renames an entry of a top-level table.
    pub(super) fn rename(&mut self, table: &str, from: &str, to: &str) {
        let table = self.toml.get_mut(table).and_then(Item::as_table_like_mut);
        if let Some(table) = table.filter(|_| from != to)
            && let Some(item) = table.remove(from)
        {
            table.insert(to, item);
        }
    }

    pub(super) fn into_text(self) -> String {
        let mark = if self.has_mark { BYTE_ORDER_MARK } else { "" };
        let text = format!("{mark}{}{}", self.toml, self.orphans);
        if self.has_crlf { text.replace("\r\n", "\n").replace('\n', "\r\n") } else { text }
    }
}

fn merge(
    table: &mut dyn TableLike,
    patch: &Map<String, Json>,
    orphans: &mut String,
) -> Result<(), &'static str> {
    for (key, new) in patch {
        match (table.get_mut(key), new) {
            (_, Json::Null) => remove(table, key, orphans),
            (Some(Item::Table(old)), Json::Object(fields)) => merge(old, fields, orphans)?,
            (Some(Item::Value(Value::InlineTable(old))), Json::Object(fields)) => {
                merge(old, fields, orphans)?
            }
            (Some(Item::Value(old)), _) if is_same(old, new) => {}
            (Some(Item::Value(old)), _) => {
                let surroundings = old.decor().clone();
                *old = value(new)?;
                *old.decor_mut() = surroundings;
            }
            (Some(Item::ArrayOfTables(old)), Json::Array(list)) if is_list_of_tables(list) => {
                *old = tables(list, old.iter().cloned().collect(), orphans)?;
            }
            _ => {
                remove(table, key, orphans);
                table.insert(key, item(new, orphans)?);
            }
        }
    }
    Ok(())
}

fn remove(table: &mut dyn TableLike, key: &str, orphans: &mut String) {
    match table.get_key_value(key) {
        Some((_, Item::Table(old))) => adopt(old.decor(), orphans),
        Some((_, Item::ArrayOfTables(old))) => old.iter().for_each(|old| adopt(old.decor(), orphans)),
        Some((key, _)) => adopt(key.leaf_decor(), orphans),
        None => return,
    }
    table.remove(key);
}

fn adopt(removed: &Decor, orphans: &mut String) {
    let above = removed.prefix().and_then(|raw| raw.as_str()).unwrap_or_default().replace('\r', "");
    if let Some((comments, _)) = above.rsplit_once("\n\n").filter(|(comments, _)| comments.contains('#')) {
        orphans.extend(["\n", comments.trim(), "\n"]);
    }
}

fn is_same(old: &Value, new: &Json) -> bool {
    let old = old.clone().decorated("", "").to_string().parse::<toml::Value>();
    old.is_ok_and(|old| serde_json::to_value(old).is_ok_and(|old| old == *new))
}

fn is_list_of_tables(list: &[Json]) -> bool {
    !list.is_empty() && list.iter().all(Json::is_object)
}

fn item(new: &Json, orphans: &mut String) -> Result<Item, &'static str> {
    Ok(match new {
        Json::Object(fields) => Item::Table(table(fields, orphans)?),
        Json::Array(list) if is_list_of_tables(list) => {
            Item::ArrayOfTables(tables(list, Vec::new(), orphans)?)
        }
        _ => Item::Value(value(new)?),
    })
}

fn table(fields: &Map<String, Json>, orphans: &mut String) -> Result<Table, &'static str> {
    let mut table = Table::new();
    merge(&mut table, fields, orphans)?;
    table.set_implicit(!fields.is_empty());
    Ok(table)
}

/// An `old` table that is still in the list keeps its comments.
fn tables(list: &[Json], mut old: Vec<Table>, orphans: &mut String) -> Result<ArrayOfTables, &'static str> {
    // Tables are written in the order of their positions, so these all share one.
    let position = old.first().and_then(Table::position);
    let mut tables = ArrayOfTables::new();
    for (new, fields) in list.iter().filter_map(|new| Some((new, new.as_object()?))) {
        let mut table = match old.iter().position(|old| is_same(&old.clone().into_inline_table().into(), new))
        {
            Some(index) => old.remove(index),
            None => table(fields, orphans)?,
        };
        table.set_position(position);
        tables.push(table);
    }
    old.iter().for_each(|old| adopt(old.decor(), orphans));
    Ok(tables)
}

fn value(new: &Json) -> Result<Value, &'static str> {
    Ok(match new {
        Json::Null => return Err("a list cannot hold null"),
        Json::Bool(flag) => (*flag).into(),
        Json::Number(number) => match (number.as_i64(), number.as_f64()) {
            (Some(whole), _) => whole.into(),
            (None, Some(fraction)) if number.is_f64() => fraction.into(),
            _ => return Err("a number is too large"),
        },
        // Kept on one line, where the file's kind of line ending cannot get into it.
        Json::String(text) if text.contains('\n') => {
            new.to_string().parse().map_err(|_| "a text holds a control character")?
        }
        Json::String(text) => text.into(),
        Json::Array(list) => Value::Array(list.iter().map(value).collect::<Result<_, _>>()?),
        Json::Object(fields) => {
            let present = fields.iter().filter(|(_, field)| !field.is_null());
            Value::InlineTable(
                present
                    .map(|(key, field)| value(field).map(|field| (key, field)))
                    .collect::<Result<_, _>>()?,
            )
        }
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn patched(text: &str, patch: Json) -> String {
        let mut document = Document::parse(text).unwrap();
        document.merge(patch.as_object().unwrap()).unwrap();
        document.into_text()
    }

    #[test]
    fn only_what_the_patch_changes_is_touched() {
        let cases = [
            ("# top\na  =  1 # why\nb = 'x'\n", json!({"a": 2, "b": "x"}), "# top\na  =  2 # why\nb = 'x'\n"),
            (
                "t = { a = 1 }\nu.a = 1\n",
                json!({"t": {"a": 2}, "u": {"b": 2}}),
                "t = { a = 2 }\nu.a = 1\nu.b = 2\n",
            ),
            ("", json!({"t": {"a/b": {"c": [1], "d": null}}}), "[t.\"a/b\"]\nc = [1]\n"),
            ("\u{feff}a = 1\r\n", json!({"b": "x\ny"}), "\u{feff}a = 1\r\nb = \"x\\ny\"\r\n"),
            ("# file\n\n# of t\n[t]\n[u]\n", json!({"t": null}), "[u]\n\n# file\n"),
            (
                "[[h]]\na = 1\n# two\n[[h]]\na = 2\n",
                json!({"h": [{"a": 2}, {"a": 1}]}),
                "# two\n[[h]]\na = 2\n[[h]]\na = 1\n",
            ),
        ];
        for (before, patch, after) in cases {
            assert_eq!(patched(before, patch), after);
        }
    }
}
