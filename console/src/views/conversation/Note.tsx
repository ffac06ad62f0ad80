import type { LucideIcon } from 'lucide-preact';
import type { ComponentChildren } from 'preact';

/** A line that is neither the user's nor the model's. */
export function Note({ icon: Icon, children }: { icon: LucideIcon; children: ComponentChildren }) {
  return (
    <p class="note with-icon">
      <Icon />
      <span>{children}</span>
    </p>
  );
}
