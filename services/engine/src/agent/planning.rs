//! Plan mode: the agent looks and writes a plan, and edits nothing else until a person has approved it.

use myelin_proto::{MAIN_AGENT, Settings, ToolRisk};

use super::Core;

impl Core {
    fn is_planning(&self) -> bool {
        self.settings_of(MAIN_AGENT).is_some_and(|settings| settings.plan_mode)
    }

    fn plan_instructions(&self) -> String {
        let plan_file = myelin_tools::plan_file(&self.config.home.session_dir(&self.timeline.session().id));
        format!(
            "Plan mode is on. Explore without changing anything, write your plan to {} and then call \
             ExitPlanMode to have it reviewed.",
            plan_file.display()
        )
    }

    pub(super) fn enter_plan_mode(&mut self) -> String {
        self.set_settings(MAIN_AGENT, Settings { plan_mode: true, ..self.timeline.settings() });
        self.plan_instructions()
    }

    pub(super) fn exit_plan_mode(&mut self, remark: Option<String>) -> String {
        self.set_settings(MAIN_AGENT, Settings { plan_mode: false, ..self.timeline.settings() });
        let remark = remark.map(|remark| format!(" The user's choice: {remark}")).unwrap_or_default();
        format!("The plan is approved. Carry it out.{remark}")
    }

    /// Plan mode binds subagents too.
    pub(super) fn plan_mode_refusal(&self, risk: ToolRisk) -> Option<String> {
        match (risk, self.is_planning()) {
            (ToolRisk::Edit, true) => Some(format!("The edit was refused. {}", self.plan_instructions())),
            (ToolRisk::PlanReview, false) => Some("Plan mode is not on.".into()),
            _ => None,
        }
    }

    /// What a step that is about to start must be told, since a person can switch the mode at any time.
    pub(super) fn plan_reminder(&self, agent_id: &str, step: u32) -> String {
        let Some(main) = self.agent(agent_id).filter(|_| agent_id == MAIN_AGENT) else {
            return String::new();
        };
        match (self.is_planning(), main.told_to_plan) {
            (true, told) if step == 1 || !told => self.plan_instructions(),
            (false, true) => "Plan mode is off. You may edit files again.".into(),
            _ => String::new(),
        }
    }
}
