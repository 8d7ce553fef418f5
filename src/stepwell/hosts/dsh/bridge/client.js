window.__ModuleLoader__.load({ id: 'dsh-stepwell', factory: () => ({ apply() {} }) });
