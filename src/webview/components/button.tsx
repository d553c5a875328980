import type { AriaAttributes, ComponentChildren, VNode } from 'preact';
import { Icon } from './icon.tsx';

const CLASS_BY_VARIANT = {
  primary: 'primary',
  secondary: 'secondary',
  text: 'text-button',
  link: 'link',
  row: 'row',
  icon: 'icon-button',
  chip: 'chip',
};

export interface ButtonProps extends AriaAttributes {
  variant: keyof typeof CLASS_BY_VARIANT;
  /** A codicon name. */
  icon?: string;
  class?: string;
  title?: string;
  disabled?: boolean;
  children?: ComponentChildren;
  onClick(): void;
}

/** Ignores the second click of a double click, which would repeat the action or hit the button that replaced this one. */
export function Button({ variant, icon, class: className = '', children, onClick, ...attributes }: ButtonProps): VNode {
  const isToggle = 'aria-expanded' in attributes;
  return (
    <button
      type="button"
      class={`${CLASS_BY_VARIANT[variant]} ${className}`}
      onClick={({ detail: clickCount }) => (clickCount <= 1 || isToggle) && onClick()}
      {...attributes}
    >
      {icon && <Icon name={icon} />}
      {children}
    </button>
  );
}

/** Only for an icon that needs no visible label, such as the cross that removes an attachment. */
export const IconButton = ({ label, ...props }: Omit<ButtonProps, 'variant'> & { label: string }): VNode => (
  <Button variant="icon" title={label} aria-label={label} {...props} />
);
