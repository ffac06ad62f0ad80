//! What a subscriber wants of a session. These filters serve live frames and replays alike.

use std::collections::{BTreeMap, BTreeSet};

use myelin_proto::EVERY_AGENT;

use crate::dialect::{transcript::Grade, v1::Class};

#[derive(Debug, Clone)]
pub(super) enum View {
    V1(EventView),
    V3(EntityView),
}

#[derive(Debug, Clone, Default)]
pub(super) struct EventView {
    /// Empty means all.
    pub agents: BTreeSet<String>,
    pub grades: Grades,
}

impl EventView {
    /// Transcript frames do not come here: they go by the grade alone.
    pub(super) fn admits(&self, class: Class, agent_id: &str) -> bool {
        let listed = || self.agents.is_empty() || self.agents.contains(agent_id);
        match class {
            Class::Global | Class::Lifecycle => true,
            Class::Plain => listed(),
            Class::Projected => listed() && self.grades.of(agent_id) == Grade::Off,
        }
    }
}

/// Transcript grades by agent id, where `*` stands for every agent not named.
#[derive(Debug, Clone, Default)]
pub(super) struct Grades(pub BTreeMap<String, Grade>);

/// An agent's own entry, or else the one for every agent.
pub(super) fn entry_for<T: Copy>(by_agent: &BTreeMap<String, T>, agent_id: &str) -> Option<T> {
    by_agent.get(agent_id).or_else(|| by_agent.get(EVERY_AGENT)).copied()
}

impl Grades {
    pub(super) fn of(&self, agent_id: &str) -> Grade {
        entry_for(&self.0, agent_id).unwrap_or_default()
    }

    /// The keys whose grade is not `off`.
    pub(super) fn graded(&self) -> impl Iterator<Item = &String> {
        self.0.iter().filter(|(_, grade)| **grade > Grade::Off).map(|(agent_id, _)| agent_id)
    }

    /// Whether some agent, present or future, has a higher grade here.
    pub(super) fn rise_above(&self, earlier: &Self) -> bool {
        self.0.keys().chain(earlier.0.keys()).any(|agent_id| self.of(agent_id) > earlier.of(agent_id))
    }

    pub(super) fn turn_off(&mut self, agent_ids: impl IntoIterator<Item = String>) {
        self.0.extend(agent_ids.into_iter().map(|agent_id| (agent_id, Grade::Off)));
        if self.of(EVERY_AGENT) == Grade::Off {
            self.0.retain(|_, grade| *grade > Grade::Off);
        }
    }
}

#[derive(Debug, Clone, Default)]
pub(super) struct EntityView {
    /// Absent means all, and empty means none.
    pub agent_ids: Option<BTreeSet<String>>,
    pub omit: BTreeSet<String>,
}

impl EntityView {
    pub(super) fn admits(&self, name: &str, agent_id: Option<&str>) -> bool {
        let listed = self.agent_ids.as_ref().zip(agent_id).is_none_or(|(listed, id)| listed.contains(id));
        listed && !self.omit.contains(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Grade::*;

    fn grades(entries: &[(&str, Grade)]) -> Grades {
        Grades(entries.iter().map(|(agent_id, grade)| ((*agent_id).to_owned(), *grade)).collect())
    }

    fn set(names: &[&str]) -> BTreeSet<String> {
        names.iter().map(|name| (*name).to_owned()).collect()
    }

    /// Whether an agent's global, lifecycle, plain and projected events pass.
    fn passing(view: &EventView, agent_id: &str) -> [bool; 4] {
        [Class::Global, Class::Lifecycle, Class::Plain, Class::Projected]
            .map(|class| view.admits(class, agent_id))
    }

    #[test]
    fn the_agent_filter_spares_global_and_lifecycle_events() {
        let view = EventView { agents: set(&["main"]), ..EventView::default() };
        assert_eq!(passing(&view, "main"), [true; 4]);
        assert_eq!(passing(&view, "agent-0"), [true, true, false, false]);
        assert_eq!(passing(&EventView::default(), "agent-0"), [true; 4]);
    }

    #[test]
    fn any_grade_silences_that_agents_projected_events_only() {
        for grade in [Turn, Block, Delta] {
            let view = EventView { grades: grades(&[("*", grade), ("main", Off)]), ..EventView::default() };
            assert_eq!(passing(&view, "agent-0"), [true, true, true, false]);
            assert_eq!(passing(&view, "main"), [true; 4]);
        }
    }

    #[test]
    fn a_rise_is_seen_through_the_default_too() {
        let rises = |from: &[_], to: &[_]| grades(to).rise_above(&grades(from));
        assert!(rises(&[], &[("main", Turn)]));
        assert!(rises(&[("main", Delta)], &[("*", Turn)]));
        assert!(rises(&[("*", Block), ("main", Off)], &[("*", Block)]));
        assert!(!rises(&[("*", Delta)], &[("main", Delta), ("agent-0", Turn)]));
        assert!(!rises(&[("main", Block)], &[("main", Block), ("*", Off)]));
    }

    #[test]
    fn turning_an_agent_off_overrides_the_default_and_turning_the_default_off_spares_the_named() {
        let mut all = grades(&[("*", Delta), ("agent-0", Block)]);
        all.turn_off(set(&["main"]));
        assert_eq!(["main", "agent-0", "agent-1"].map(|id| all.of(id)), [Off, Block, Delta]);
        all.turn_off(set(&["*"]));
        assert_eq!(all.0, grades(&[("agent-0", Block)]).0);
    }

    #[test]
    fn v3_omits_exact_types_and_an_empty_agent_list_means_none() {
        let view = EntityView { agent_ids: None, omit: set(&["assistant"]) };
        assert!(!view.admits("assistant", Some("main")));
        assert!(view.admits("assistant.delta", Some("main")));
        let nobody = EntityView { agent_ids: Some(set(&[])), omit: set(&[]) };
        assert!(!nobody.admits("turn", Some("main")));
        assert!(nobody.admits("session.state", None));
    }
}
