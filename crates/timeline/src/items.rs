//! Putting settled items back beside what is still open.

use myelin_proto::{AgentTimeline, Item, item::Kind};

/// Adds stored items to a timeline as it stood at `position`. The store may be further on: whatever
/// began after that position is left out, and whatever was open then stays as it was.
pub fn attach(timeline: &mut AgentTimeline, position: u64, items: impl IntoIterator<Item = Item>) {
    for item in items.into_iter().filter(|item| item.position <= position) {
        match item.kind {
            Some(Kind::FinishedTurn(turn)) => timeline.turns.push(turn),
            Some(Kind::Marker(marker)) => timeline.markers.push(marker),
            Some(Kind::Prompt(prompt)) => timeline.prompts.push(prompt),
            Some(Kind::Interaction(interaction)) => timeline.interactions.push(interaction),
            Some(Kind::Task(task)) => timeline.tasks.push(task),
            None => {}
        }
    }
    order(&mut timeline.turns, |turn| turn.number.into());
    order(&mut timeline.markers, |marker| marker.position);
    order(&mut timeline.prompts, |prompt| prompt.position);
    order(&mut timeline.interactions, |interaction| interaction.position);
    order(&mut timeline.tasks, |task| task.position);
}

/// The sort is stable, so of two with one key the earlier stays: the open one.
fn order<T>(list: &mut Vec<T>, key: impl Fn(&T) -> u64) {
    list.sort_by_key(&key);
    list.dedup_by_key(|entity| key(entity));
}
