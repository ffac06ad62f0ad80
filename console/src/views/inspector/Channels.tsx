import { useSignal } from '@preact/signals';
import { useId } from 'preact/hooks';
import { server } from '../../api/rest';
import { t } from '../../i18n';
import { Json } from '../../text/Code';
import { Form, Loading, Problem } from '../../ui/controls';
import { Select } from '../../ui/fields';
import { set, useAction, useLoaded } from '../../ui/hooks';

/** Calls any gRPC method. The session's and the agent's ids are filled in wherever a request has them. */
export function Channels({ sessionId, agentId }: { sessionId: string; agentId: string }) {
  const { data: channels, problem } = useLoaded(server.channels, null);
  const [serviceName, methodName, argument] = [useSignal('AgentService'), useSignal(''), useSignal('{}')];
  const [result, calling, argumentId, words] = [
    useSignal<{ value: unknown }>(),
    useAction(),
    useId(),
    t().inspector,
  ];
  const service = channels?.find(({ name }) => name === serviceName.value) ?? channels?.[0];
  const method = service?.methods.find(({ name }) => name === methodName.value) ?? service?.methods[0];
  if (!channels || !service || !method) return problem ? <Problem>{problem}</Problem> : <Loading />;

  const call = async (): Promise<void> => {
    result.value = undefined;
    const parsed: unknown = JSON.parse(argument.value.trim() || '{}');
    result.value = { value: await server.callChannel(sessionId, agentId, service.name, method.name, parsed) };
  };
  const names = (all: { name: string }[]): string[] => all.map(({ name }) => name);
  return (
    <>
      <Form class="card stack" onSubmit={() => calling.run(call)}>
        <div class="pair">
          <Select
            label={words.service}
            value={service.name}
            choices={names(channels)}
            onChange={set(serviceName)}
          />
          <Select
            label={words.method}
            value={method.name}
            choices={names(service.methods)}
            onChange={set(methodName)}
          />
        </div>
        <div class="field">
          <label for={argumentId}>{words.argument}</label>
          <textarea
            id={argumentId}
            rows={4}
            spellcheck={false}
            value={argument.value}
            onInput={(event) => set(argument)(event.currentTarget.value)}
          />
          <small>
            <code>{`${method.name}(${method.params})`}</code>
          </small>
        </div>
        <Problem>{calling.problem.value}</Problem>
        <div class="line">
          <button type="submit" class="button primary" disabled={calling.isBusy.value}>
            {words.call}
          </button>
          <small>{words.callWarning}</small>
        </div>
      </Form>
      {result.value && (
        <section class="inset" aria-label={words.result}>
          <Json value={result.value.value} />
        </section>
      )}
    </>
  );
}
