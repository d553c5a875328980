import { Component, type ComponentChildren, type ComponentClass, createElement, type FunctionComponent } from 'preact';

/** Skips a render if all props are identical. `preact/compat` has this too, but importing it changes every element's events. */
export function memoizeComponent<Props extends object>(component: FunctionComponent<Props>): ComponentClass<Props> {
  return class extends Component<Props> {
    override shouldComponentUpdate(nextProps: Props): boolean {
      return (Object.keys(nextProps) as (keyof Props)[]).some((name) => nextProps[name] !== this.props[name]);
    }

    override render(props: Props): ComponentChildren {
      return createElement(component, props);
    }
  };
}
