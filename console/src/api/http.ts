/** Requests with the user's credential, and the envelope that their answers come in. */

import { signal } from '@preact/signals';
import { t } from '../i18n';
import { recall } from '../storage';

export const Code = {
  unreachable: -1,
  unauthenticated: 40101,
  noSuchSession: 40401,
  dismissed: 40909,
  promptSeen: 40927,
} as const;

export class ApiError extends Error {
  constructor(
    readonly code: number,
    message: string,
  ) {
    super(message);
  }
}

export const hasCode = (error: unknown, code: number): boolean =>
  error instanceof ApiError && error.code === code;

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

export const token = signal(recall('localStorage', 'token'));
/** Set when the server turns the credential down. */
export const refused = signal(false);

type Method = 'GET' | 'POST' | 'DELETE';

interface Envelope<Data> {
  code: number;
  msg: string;
  data: Data;
}

/** Paths are relative, since only the browser knows the prefix that a proxy adds. */
async function send(method: Method, path: string, body?: unknown): Promise<Response> {
  const credential = token.peek();
  const isJson = body !== undefined && !(body instanceof FormData);
  const response = await fetch(`api/v1/${path}`, {
    method,
    headers: {
      ...(credential && { Authorization: `Bearer ${credential}` }),
      ...(isJson && { 'Content-Type': 'application/json' }),
    },
    body: isJson ? JSON.stringify(body) : body,
  }).catch(() => {
    throw new ApiError(Code.unreachable, t().errors.unreachable);
  });
  if (response.status === 401 && credential === token.peek()) refused.value = true;
  return response;
}

async function open<Data>(response: Response): Promise<Data> {
  // What is not JSON comes from a proxy.
  const envelope: Envelope<Data> | undefined = await response.json().catch(() => undefined);
  if (typeof envelope?.code !== 'number')
    throw new ApiError(Code.unreachable, t().errors.status(response.status));
  if (envelope.code !== 0) throw new ApiError(envelope.code, envelope.msg);
  return envelope.data;
}

type Query = Record<string, string | number | boolean | undefined>;

export function queryString(query: Query): string {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== '');
  return given.length ? `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : '';
}

export const get = async <Data>(path: string, query: Query = {}): Promise<Data> =>
  open(await send('GET', path + queryString(query)));

export const post = async <Data = unknown>(path: string, body: unknown = {}): Promise<Data> =>
  open(await send('POST', path, body));

export async function remove(path: string): Promise<void> {
  const response = await send('DELETE', path);
  if (response.status !== 204) await open(response);
}

export async function download(method: Method, path: string): Promise<Blob> {
  const response = await send(method, path);
  if (!response.ok || !response.headers.has('Content-Disposition')) await open(response);
  return response.blob();
}
