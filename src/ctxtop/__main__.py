from ctxtop.cli.main import main

raise SystemExit(main())
