//! The index's fields, and how a document becomes them.

use prost::Message;
use tantivy::{
    TantivyDocument, TantivyError, Term,
    schema::{
        FAST, Field, INDEXED, IndexRecordOption, STORED, Schema, TextFieldIndexing, TextOptions, Value,
    },
    tokenizer::{Token, TokenStream, Tokenizer, TokenizerManager},
};

use crate::{document::Document, text};

/// Raise it with any change to the fields or to the rules in [`text`]. An index of another format is rebuilt.
pub(super) const FORMAT: u32 = 2;

pub(super) const ID: &str = "id";
pub(super) const ROLE: &str = "role";
pub(super) const TIME: &str = "time";
const TERMS: &str = "terms";
const GRAMS: &str = "grams";

#[derive(Clone, Copy)]
pub(super) struct Fields {
    pub(super) terms: Field,
    pub(super) grams: Field,
    pub(super) session: Field,
    pub(super) workspace: Field,
    pub(super) agent: Field,
    pub(super) role: Field,
    unit: Field,
    id: Field,
    time: Field,
    stored: Field,
}

impl Fields {
    pub(super) fn with_schema() -> (Self, Schema) {
        let unscored =
            |tokenizer| TextFieldIndexing::default().set_tokenizer(tokenizer).set_fieldnorms(false);
        let scored = unscored(TERMS).set_fieldnorms(true).set_index_option(IndexRecordOption::WithFreqs);
        let mut schema = Schema::builder();
        let mut text = |name, indexing| {
            schema.add_text_field(name, TextOptions::default().set_indexing_options(indexing))
        };
        let fields = Self {
            terms: text(TERMS, scored),
            grams: text(GRAMS, unscored(GRAMS)),
            session: text("session", unscored("raw")),
            workspace: text("workspace", unscored("raw")),
            agent: text("agent", unscored("raw")),
            unit: text("unit", unscored("raw")),
            role: schema.add_i64_field(ROLE, FAST | INDEXED),
            id: schema.add_u64_field(ID, FAST),
            time: schema.add_i64_field(TIME, FAST),
            stored: schema.add_bytes_field("stored", STORED),
        };
        (fields, schema.build())
    }

    /// The term that all documents of one turn or title have.
    pub(super) fn unit_term(self, session_id: &str, agent_id: &str, turn: u32) -> Term {
        Term::from_field_text(self.unit, &unit_key(session_id, agent_id, turn))
    }

    pub(super) fn encode(self, document: &Document) -> TantivyDocument {
        let Document { id, session_id, workspace_id, agent_id, turn, passage } = document;
        let mut encoded = TantivyDocument::new();
        encoded.add_text(self.terms, &passage.text);
        encoded.add_text(self.grams, &passage.text);
        encoded.add_text(self.session, session_id);
        encoded.add_text(self.workspace, workspace_id);
        encoded.add_text(self.agent, agent_id);
        encoded.add_text(self.unit, unit_key(session_id, agent_id, *turn));
        encoded.add_i64(self.role, passage.role.into());
        encoded.add_u64(self.id, *id);
        encoded.add_i64(self.time, passage.at_ms);
        encoded.add_bytes(self.stored, &document.encode_to_vec());
        encoded
    }

    pub(super) fn decode(self, encoded: &TantivyDocument) -> tantivy::Result<Document> {
        let decoded =
            encoded.get_first(self.stored).and_then(|value| Document::decode(value.as_bytes()?).ok());
        decoded.ok_or_else(|| TantivyError::InternalError("a stored document is damaged".into()))
    }
}

fn unit_key(session_id: &str, agent_id: &str, turn: u32) -> String {
    format!("{session_id}/{agent_id}/{turn}")
}

pub(super) fn register_tokenizers(tokenizers: &TokenizerManager) {
    tokenizers.register(TERMS, Cutter(text::for_each_term));
    tokenizers.register(GRAMS, Cutter(text::for_each_gram));
}

type Cut = fn(&str, &mut dyn FnMut(&str));

#[derive(Clone)]
struct Cutter(Cut);

/// All the tokens of a text, end to end.
struct Pieces {
    joined: String,
    ends: std::vec::IntoIter<usize>,
    start: usize,
    token: Token,
}

impl Tokenizer for Cutter {
    type TokenStream<'a> = Pieces;

    fn token_stream(&mut self, text: &str) -> Pieces {
        let (mut joined, mut ends) = (String::with_capacity(3 * text.len()), Vec::with_capacity(text.len()));
        self.0(text, &mut |piece| {
            joined.push_str(piece);
            ends.push(joined.len());
        });
        Pieces { joined, ends: ends.into_iter(), start: 0, token: Token { position: 0, ..Token::default() } }
    }
}

impl TokenStream for Pieces {
    fn advance(&mut self) -> bool {
        let Some(end) = self.ends.next() else { return false };
        self.token.text.clear();
        self.token.text.push_str(&self.joined[self.start..end]);
        self.start = end;
        true
    }

    fn token(&self) -> &Token {
        &self.token
    }

    fn token_mut(&mut self) -> &mut Token {
        &mut self.token
    }
}
