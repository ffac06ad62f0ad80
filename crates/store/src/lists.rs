//! Filtering, ordering and counting the catalogue. Only the rows of a page are read; the rest is indexes.

use myelin_proto::{Paging, Place, Session, SessionOrder, SessionQuery};
use sqlx::{AssertSqlSafe, Row, any::AnyRow};

use crate::{Listed, Result, Store, catalogue::listed, signed};

/// Each field filters only when it is set.
#[derive(Clone, Default)]
pub struct SessionFilter<'a> {
    pub query: SessionQuery,
    pub older_than: Option<&'a Session>,
    pub newer_than: Option<&'a Session>,
    pub parent_id: Option<&'a str>,
    pub busy: Option<bool>,
}

pub struct Page<T> {
    pub items: Vec<T>,
    /// Absent on the last page.
    pub next: Option<Place>,
}

/// A workspace that has matches.
pub struct Group {
    pub workspace_id: String,
    pub total: u64,
}

/// An order, in SQL's words.
struct Sort {
    column: &'static str,
    direction: &'static str,
    /// Compares a later row to an earlier one.
    later: char,
    /// Finds a group's first row.
    first: &'static str,
}

impl From<SessionOrder> for Sort {
    fn from(order: SessionOrder) -> Self {
        let newest_first = Self { column: "updated_at", direction: "DESC", later: '<', first: "MAX" };
        match order {
            SessionOrder::Unspecified | SessionOrder::UpdatedDescending => newest_first,
            SessionOrder::UpdatedAscending => {
                Self { direction: "ASC", later: '>', first: "MIN", ..newest_first }
            }
            SessionOrder::CreatedDescending => Self { column: "created_at", ..newest_first },
        }
    }
}

enum Value<'a> {
    Number(i64),
    Text(&'a str),
}

/// The values of a statement that is being written. Only the conditions in use are, so that the planner sees
/// which index fits.
#[derive(Default)]
struct Values<'a>(Vec<Value<'a>>);

impl<'a> Values<'a> {
    /// Gives the value's placeholder.
    fn add(&mut self, value: Value<'a>) -> String {
        self.0.push(value);
        format!("${}", self.0.len())
    }

    fn place(&mut self, at_ms: i64, id: &'a str) -> String {
        format!("({}, {})", self.add(Value::Number(at_ms)), self.add(Value::Text(id)))
    }

    fn any_of(&mut self, column: &str, values: impl Iterator<Item = Value<'a>>) -> Option<String> {
        let placeholders: Vec<_> = values.map(|value| self.add(value)).collect();
        (!placeholders.is_empty()).then(|| format!("{column} IN ({})", placeholders.join(", ")))
    }

    fn conditions(&mut self, filter: &'a SessionFilter) -> String {
        let query = &filter.query;
        let mut all = vec!["1 = 1".to_owned()];
        for (column, wanted) in
            [("archived", query.archived), ("has_prompt", query.has_prompt), ("busy", filter.busy)]
        {
            all.extend(wanted.map(|wanted| format!("{column} = {}", u8::from(wanted))));
        }
        for (side, at_ms) in [(">=", query.updated_from_ms), ("<=", query.updated_until_ms)] {
            all.extend(at_ms.map(|at_ms| format!("updated_at {side} {}", self.add(Value::Number(at_ms)))));
        }
        for (side, bound) in [('<', filter.older_than), ('>', filter.newer_than)] {
            let place = bound.map(|session| self.place(session.updated_at_ms, &session.id));
            all.extend(place.map(|place| format!("(updated_at, id) {side} {place}")));
        }
        all.extend(self.any_of("workspace_id", query.workspace_ids.iter().map(|id| Value::Text(id))));
        all.extend(self.any_of("parent_id", filter.parent_id.into_iter().map(Value::Text)));
        all.extend(
            self.any_of("status", query.statuses.iter().map(|status| Value::Number((*status).into()))),
        );
        all.join(" AND ")
    }

    /// A condition, the order and the limits of a page of rows sorted by `time` and `id`. It asks for one row
    /// too many, which tells whether another page follows.
    fn page(&mut self, (time, id): (&str, &str), sort: &Sort, paging: &'a Paging) -> String {
        let Sort { direction, later, .. } = sort;
        let after = paging.after.as_ref().map(|place| self.place(place.at_ms, &place.id));
        let start = after.map_or("1 = 1".to_owned(), |place| format!("({time}, {id}) {later} {place}"));
        let limit = self.add(Value::Number(i64::from(paging.size) + 1));
        let offset = self.add(Value::Number(signed(paging.skip)));
        format!(
            "{start} ORDER BY {time} {direction}, {id} {direction} LIMIT CAST({limit} AS BIGINT) OFFSET {offset}"
        )
    }

    async fn fetch(self, store: &Store, sql: String) -> Result<Vec<AnyRow>> {
        let query = self.0.into_iter().fold(sqlx::query(AssertSqlSafe(sql)), |query, value| match value {
            Value::Number(number) => query.bind(number),
            Value::Text(text) => query.bind(text),
        });
        Ok(query.fetch_all(&store.readers).await?)
    }
}

/// Each row has its id first and its time third.
fn page_of<T>(rows: &[AnyRow], paging: &Paging, item: fn(&AnyRow) -> Result<T>) -> Result<Page<T>> {
    let (rows, beyond) = rows.split_at(rows.len().min(paging.size as usize));
    let next = match rows.last() {
        Some(last) if !beyond.is_empty() => Some(Place { id: last.try_get(0)?, at_ms: last.try_get(2)? }),
        _ => None,
    };
    Ok(Page { items: rows.iter().map(item).collect::<Result<_>>()?, next })
}

fn count_in(row: &AnyRow, column: usize) -> Result<u64> {
    Ok(row.try_get::<i64, _>(column)?.unsigned_abs())
}

impl Store {
    pub async fn sessions(&self, filter: &SessionFilter<'_>, paging: &Paging) -> Result<Page<Listed>> {
        let (mut values, sort) = (Values::default(), Sort::from(filter.query.order()));
        let Sort { column, direction, .. } = sort;
        let (conditions, page) = (values.conditions(filter), values.page((column, "id"), &sort, paging));
        // SQLite skips rows in the index alone only if asked this way, and PostgreSQL may then scan the table.
        let sql = if self.is_shared {
            format!("SELECT id, body, {column} FROM sessions WHERE {conditions} AND {page}")
        } else {
            format!(
                "SELECT id, body, {column} FROM sessions WHERE id IN (SELECT id FROM sessions WHERE {conditions} AND {page})
                 ORDER BY {column} {direction}, id {direction}"
            )
        };
        page_of(&values.fetch(self, sql).await?, paging, listed)
    }

    /// In the order of each group's first session.
    pub async fn groups(&self, filter: &SessionFilter<'_>, paging: &Paging) -> Result<Page<Group>> {
        let (mut values, sort) = (Values::default(), Sort::from(filter.query.order()));
        let time = format!("{}({})", sort.first, sort.column);
        let (conditions, page) =
            (values.conditions(filter), values.page((&time, "workspace_id"), &sort, paging));
        let sql = format!(
            "SELECT workspace_id, COUNT(*), {time} FROM sessions WHERE {conditions} GROUP BY workspace_id HAVING {page}"
        );
        let group = |row: &AnyRow| Ok(Group { workspace_id: row.try_get(0)?, total: count_in(row, 1)? });
        page_of(&values.fetch(self, sql).await?, paging, group)
    }

    pub async fn count_sessions(&self, filter: &SessionFilter<'_>) -> Result<u64> {
        self.count(filter, |conditions| format!("SELECT COUNT(*) FROM sessions WHERE {conditions}")).await
    }

    pub async fn count_groups(&self, filter: &SessionFilter<'_>) -> Result<u64> {
        self.count(filter, |conditions| {
            format!(
                "SELECT COUNT(*) FROM workspaces w
                 WHERE EXISTS (SELECT 1 FROM sessions WHERE workspace_id = w.id AND {conditions})"
            )
        })
        .await
    }

    async fn count(&self, filter: &SessionFilter<'_>, sql: fn(&str) -> String) -> Result<u64> {
        let mut values = Values::default();
        let sql = sql(&values.conditions(filter));
        values.fetch(self, sql).await?.first().map_or(Ok(0), |row| count_in(row, 0))
    }
}
