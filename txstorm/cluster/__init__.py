"""Where workers run: on this machine (`local`), or on a Storm cluster (`storm`, `sandbox`)."""
