from shapeseg.cli import main

raise SystemExit(main())
