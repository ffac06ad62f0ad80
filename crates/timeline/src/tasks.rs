//! Tasks: subagents, and commands in the background.

use myelin_proto::{Task, TaskNotice, TaskOutput, change, item, marker};

use crate::agent::AgentFold;

/// More news than this would not help a model, and the task list still has it.
const MAX_UNANNOUNCED: usize = 64;

impl AgentFold<'_> {
    pub(crate) fn start_task(&mut self, task: &Task) {
        self.timeline.tasks.push(task.clone());
        self.show_task(task);
        self.change_call(&task.tool_call_id, |call| {
            call.task_id = Some(task.id.clone());
            call.child_agent_id = task.subagent().map(|child| child.agent_id.clone());
        });
    }

    pub(crate) fn detach_task(&mut self, task: &Task) {
        for running in self.timeline.tasks.iter_mut().filter(|running| running.id == task.id) {
            running.detached = true;
        }
        self.show_task(task);
    }

    fn show_task(&mut self, task: &Task) {
        self.changed(change::Kind::Task(task.clone().into()));
        if task.detached {
            self.mark(marker::Kind::TaskDetached(task.id.clone()));
        }
    }

    pub(crate) fn append_task_output(&mut self, output: &TaskOutput) -> Option<()> {
        let task = self.timeline.tasks.iter_mut().find(|task| task.id == output.task_id)?;
        task.append_output(&output.text);
        let task = task.clone();
        self.changed(change::Kind::Task(task.into()));
        Some(())
    }

    pub(crate) fn end_task(&mut self, task: &Task) {
        self.timeline.tasks.retain(|running| running.id != task.id);
        if task.detached && self.timeline.unannounced.len() < MAX_UNANNOUNCED {
            self.timeline.unannounced.push(task.clone());
        }
        self.changed(change::Kind::Task(task.clone().into()));
        self.settle(task.turn, task.position, item::Kind::Task(task.clone()));
    }

    pub(crate) fn announced(&mut self, notice: Option<&TaskNotice>) {
        self.timeline.unannounced.retain(|task| notice.is_none_or(|notice| notice.task_id != task.id));
    }
}
