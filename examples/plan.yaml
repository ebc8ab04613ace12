# yaml-language-server: $schema=../schemas/plan.json
mission: Add accounts and an admin page

tasks:
  - slug: auth
    goal: Users can sign up, log in and log out.
    scope:
      create: [src/auth/, tests/auth.rs]
      modify: [src/app.rs]
      read: [src/db.rs]
      never: [migrations/]
    acceptance:
      - A wrong password gives 401.
      - Passwords are stored only as salted hashes.
    check: cargo test --test auth

  # Shares no file with auth, so the two run side by side.
  - slug: theme
    goal: Every page follows the system's dark mode.
    scope:
      modify: ["static/**/*.css"]

  # Starts from auth's finished work, so it may change src/app.rs as well.
  - slug: admin
    goal: Admins see a list of users.
    needs: [auth]
    scope:
      create: [src/admin/, tests/admin.rs]
      modify: [src/app.rs]
    acceptance:
      - Other users get 403.
    check: cargo test --test admin
