import type { AgentConfig, PermissionMode } from '../../api/resources';
import { t } from '../../i18n';
import { useConnection } from '../../state/connection';
import { Select } from '../../ui/fields';

const MODES: PermissionMode[] = ['manual', 'yolo', 'auto'];

interface Props {
  settings: AgentConfig;
  onConfigure(change: Partial<AgentConfig>): void;
}

export function AgentSettings({ settings, onConfigure }: Props) {
  const [models, words] = [useConnection().models.value ?? [], t().composer];
  const find = (alias: string) => models.find(({ model }) => model === alias);
  const [efforts, thinking] = [find(settings.model)?.support_efforts, settings.thinking ?? ''];
  return (
    <div class="agent-settings">
      <Select
        bare
        label={words.model}
        value={settings.model}
        // A session keeps its model's name after the model is removed.
        choices={[...new Set([...models.map(({ model }) => model), settings.model])]}
        name={(alias) => find(alias)?.display_name ?? (alias || words.model)}
        onChange={(model) => onConfigure({ model })}
      />
      {efforts && (
        <Select
          bare
          label={words.thinking}
          value={thinking}
          choices={[...new Set([thinking, 'off', ...efforts])]}
          name={(effort) => (effort === 'off' ? words.thinkingOff : effort || words.thinking)}
          onChange={(effort) => onConfigure({ thinking: effort })}
        />
      )}
      <Select
        bare
        label={words.mode}
        value={settings.permission_mode}
        choices={MODES}
        name={(mode) => words.modes[mode]}
        onChange={(permission_mode) => onConfigure({ permission_mode })}
      />
      <button
        type="button"
        class="toggle"
        title={words.planHint}
        aria-pressed={settings.plan_mode}
        onClick={() => onConfigure({ plan_mode: !settings.plan_mode })}
      >
        {words.plan}
      </button>
    </div>
  );
}
