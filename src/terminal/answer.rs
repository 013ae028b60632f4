//! Any JSON answer as tables: one of its fields, and one for each list of objects in it.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{bare_table, draw, inert, text};

pub fn tables(answer: &Value, width: u16) -> String {
    let mut leaves = Vec::new();
    gather(String::new(), answer, &mut leaves);
    let (mut fields, mut lists) = (bare_table(width), Vec::new());
    for (path, value) in leaves {
        match value {
            Value::Array(items) if value[0]["type"] == "rejected" => {
                lists.push(format!("{path}:\n{}", list(items, &["reason", "origin", "detail"], width)));
            }
            Value::Array(items) if items.first().is_some_and(Value::is_object) => {
                let names = items.iter().filter_map(Value::as_object).flat_map(|item| item.keys().map(String::as_str));
                lists.push(format!("{path}:\n{}", list(items, &Vec::from_iter(BTreeSet::from_iter(names)), width)));
            }
            _ => _ = fields.add_row([path, text(value)]),
        }
    }
    Vec::from_iter((!fields.is_empty()).then(|| draw(fields)).into_iter().chain(lists)).join("\n\n")
}

pub fn list(items: &[Value], fields: &[&str], width: u16) -> String {
    let mut table = bare_table(width);
    table.set_header(fields.iter().map(|name| inert(name).to_uppercase()));
    table.add_rows(items.iter().map(|item| fields.iter().map(|name| text(&item[name]))));
    draw(table)
}

fn gather<'a>(path: String, value: &'a Value, leaves: &mut Vec<(String, &'a Value)>) {
    let Value::Object(fields) = value else { return leaves.push((path, value)) };
    let dot = if path.is_empty() { "" } else { "." };
    fields.iter().for_each(|(name, value)| gather(format!("{path}{dot}{}", inert(name)), value, leaves));
}
