import type { SessionState } from '../../api/messages';
import { tokens } from '../../format';
import { t } from '../../i18n';
import { Popover } from '../../ui/Popover';

export function UsageMeter({ state }: { state: SessionState }) {
  const [words, { total }] = [t().usage, state.usage];
  const { context_tokens: used, max_context_tokens: limit } = state;
  const percent = limit ? Math.min(100, Math.round((100 * used) / limit)) : 0;
  const facts = [
    [words.context, limit ? `${tokens(used)} / ${tokens(limit)}` : tokens(used)],
    [words.input, tokens(total.input_other + total.input_cache_creation + total.input_cache_read)],
    [words.cached, tokens(total.input_cache_read)],
    [words.output, tokens(total.output)],
  ];
  const ring = (
    <>
      <svg class="ring" viewBox="0 0 20 20" aria-hidden="true">
        <circle cx="10" cy="10" r="8" />
        <circle cx="10" cy="10" r="8" pathLength={100} stroke-dasharray={`${percent} 100`} />
      </svg>
      <span>{limit ? `${percent}%` : tokens(used)}</span>
    </>
  );
  return (
    <Popover class="usage upwards" label={words.label} trigger={ring}>
      <dl class="facts">
        {facts.map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
    </Popover>
  );
}
