{
  global: CreateEpFactories; ReleaseEpFactory; specconv_provider_*;
  local: *;
};
