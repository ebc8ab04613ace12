lockfileVersion: '9.0'

settings:
  autoInstallPeers: true
  excludeLinksFromLockfile: false

importers:

  .: {}

  packages/catalog:
    dependencies:
      '@shop/db':
        specifier: workspace:*
        version: link:../db

  packages/db: {}
